/* The thread that folds new trace into each recording's rolling summary, within a CPU budget. */
#pragma once

#include "record/handover.h"
#include "record/tracker.h"
#include "runtime/live_names.h"

struct rolling;

int rolling_start(struct tracker *tracker, struct live_names *names, struct rolling **ret);

/* The recorder must have stopped. */
void rolling_free(struct rolling *rolling);

struct recorder_outputs rolling_inputs(struct rolling *rolling);

/* `cpus` is how many CPUs' worth of time it may use, on average over an interval. */
void rolling_set_budget(struct rolling *rolling, double cpus, uint64_t interval);

/* The latest summary as text, without its closing brace, so that its age can be appended. */
struct published_summary {
	const char *text;
	size_t size;
	uint64_t time; /* CLOCK_MONOTONIC */
};

/* Calls `use` with the latest summary, and returns what it does; -ENOENT if there is none. */
int rolling_read(struct rolling *rolling, const char *recording, bool with_addresses,
		 int (*use)(void *context, const struct published_summary *summary), void *context);
