/* Who is at the other end of a connection, by the kernel's word, and what they may do. */
#pragma once

#include <sys/types.h>

#include "base/basics.h"

#define READER_GROUP "armtrace"
#define ADMIN_GROUP "armtrace-admin"

enum right {
	RIGHT_NONE,
	RIGHT_READ,  /* status and summaries, without addresses */
	RIGHT_ADMIN, /* everything */
};

/* (gid_t)-1, which nobody has, for a group that does not exist. */
struct right_groups {
	gid_t readers, admins;
};

struct peer {
	pid_t pid; /* 0 if it is in a PID namespace that we cannot see */
	uid_t uid;
	enum right right;
};

struct right_groups right_groups_look_up(void);
struct peer peer_of_socket(int fd, const struct right_groups *groups);
