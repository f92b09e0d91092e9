/* Where the linker put a file's code. Mappings tell only file offsets; compilers want addresses. */
#pragma once

#include "base/json.h"
#include "capture/image.h"

#define LAYOUT_MAX_SEGMENTS 16

struct code_segment {
	uint64_t offset, address, size;
};

struct image_layout {
	struct build_id build_id; /* the file's own, which a mapping need not tell */
	size_t count;		  /* 0 if unknown */
	struct code_segment segments[LAYOUT_MAX_SEGMENTS];
};

/* The segment that holds a file offset, or NULL. */
const struct code_segment *layout_segment(const struct image_layout *layout, uint64_t offset);

json_t *layout_segments_to_json(const struct image_layout *layout);

/* `segments` may be NULL. */
int layout_segments_from_json(const json_t *segments, struct image_layout *layout);
