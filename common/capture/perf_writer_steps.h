/*
 * Turns a timeline's threads back into steps that, told in order, rebuild it. No process refers
 * to its parent, which may be long forgotten: each begins empty and is given all its mappings.
 */
#pragma once

#include "capture/timeline.h"

enum step_kind {
	STEP_FORK, /* of a process if tid == pid, else of a thread */
	STEP_EXEC,
	STEP_NAME,
	STEP_MAP,
	STEP_EXIT,
};

struct step {
	uint64_t time;
	size_t process_rank, sequence; /* these break ties */
	enum step_kind kind;
	int32_t pid, tid;
	union {
		const char *comm;	       /* for STEP_EXEC and STEP_NAME */
		const struct mapping *mapping; /* for STEP_MAP */
	};
};

typedef VEC(struct step) step_list;

/* The steps point into the timeline. The caller frees their array, even after a failure. */
int timeline_steps(const struct timeline *timeline, step_list *steps);
