/*
 * Where a written file keeps build ids. A mapping record has room for a build id or an inode, not
 * both. The build-id feature adds an id by path, so it serves only where a path has one id.
 */
#pragma once

#include "capture/timeline.h"

struct path_identity {
	const struct image *image; /* any of those at the path */
	bool ambiguous;		   /* they differ in their build ids */
};

/* Points into the timeline that it was made from. */
struct path_identities {
	VEC(struct path_identity) paths;
	struct map index;
};

int path_identities_collect(const struct timeline *timeline, struct path_identities *identities);
void path_identities_clear(struct path_identities *identities);

/* Whether the image's mapping records give its build id, in place of its inode. */
bool path_identities_need_inline_id(const struct path_identities *identities,
				    const struct image *image);

/* The path that the build-id feature knows the image by. */
const char *image_listed_path(const struct image *image);
