/*
 * Finds the build id of a file that has just been mapped, while the process still leads to it.
 *
 * The kernel could be asked for it, but it then sets the flag for a build id on the MMAP2 records
 * of every other perf user too, over a body that holds an inode.
 */
#pragma once

#include "capture/image.h"

/* A zeroed one is ready. */
struct file_ids {
	struct map known; /* device and inode -> what the file held when it was last read */
};

/* Replaces an identity by inode with one by build id, if the file has one. */
void file_ids_identify(void *file_ids, int32_t pid, const char *path,
		       struct image_identity *identity);
void file_ids_clear(struct file_ids *ids);
