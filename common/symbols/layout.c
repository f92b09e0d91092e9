#include "symbols/layout.h"

const struct code_segment *layout_segment(const struct image_layout *layout, uint64_t offset)
{
	for (size_t i = 0; i < layout->count; i++)
		if (offset - layout->segments[i].offset < layout->segments[i].size)
			return &layout->segments[i];
	return NULL;
}

json_t *layout_segments_to_json(const struct image_layout *layout)
{
	AUTO(json_decref) json_t *segments = json_array();

	for (size_t i = 0; i < layout->count; i++) {
		const struct code_segment *segment = &layout->segments[i];

		if (json_append(segments,
				json_pack("{so so so}", "offset", json_hex(segment->offset),
					  "address", json_hex(segment->address), "size",
					  json_hex(segment->size))) < 0)
			return NULL;
	}
	return MOVE(segments);
}

int layout_segments_from_json(const json_t *segments, struct image_layout *layout)
{
	const json_t *item;
	size_t index;

	if (json_array_size(segments) > LAYOUT_MAX_SEGMENTS)
		return -EBADMSG;
	layout->count = json_array_size(segments);
	json_array_foreach (segments, index, item)
		layout->segments[index] = (struct code_segment){ json_get_hex(item, "offset"),
								 json_get_hex(item, "address"),
								 json_get_hex(item, "size") };
	return 0;
}
