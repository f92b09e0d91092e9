/* What a recording follows: whatever runs, a cgroup, or one process. */
#pragma once

#include "config/config.h"
#include "record/ring.h"

struct target {
	int fd;	   /* the cgroup's directory, or the process's in /proc; -1 until found */
	pid_t pid; /* 0 unless it is a process */
};

#define TARGET_NONE ((struct target){ .fd = -1 })

/* False if it has not been found yet, has ended, or has been replaced. */
bool target_is_current(const struct target *target, const struct recording_config *config);

/* A cgroup is found again when it is made anew. A pid that has been reused is not. */
int target_find(struct target *target, const struct recording_config *config, size_t cpus,
		struct error *error);
void target_clear(struct target *target);

void target_aim(const struct target *target, struct event_request *request);

/* An event follows one thread and those that it creates, so each other thread needs its own. */
int target_add_threads(const struct target *target, struct ring *ring,
		       const struct event_request *request);
