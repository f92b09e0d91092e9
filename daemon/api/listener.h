/* The listening socket: the one that systemd passes, or else one of our own. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

struct socket_file {
	const char *path; /* NULL if the file is not ours */
	struct stat status;
};

/* Returns the descriptor. `path` must outlive `file`. */
int listener_open(const char *path, struct socket_file *file, struct error *error);

/* Unless another has taken its place. The socket must still be open, to hold the inode. */
void socket_file_remove(const struct socket_file *file);
