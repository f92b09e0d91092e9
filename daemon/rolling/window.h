/* One recording's recent intervals, and its counters since it began. */
#pragma once

#include "profile/summary.h"
#include "record/handover.h"

struct interval_data {
	struct interval span; /* CLOCK_MONOTONIC */
	struct profile *profile;
	uint64_t advance;
	struct undecoded_bytes undecoded;
	uint64_t collisions, truncations;
	uint64_t recorded, possible;
};

struct rolling_window {
	uint64_t serial;
	enum source source;
	struct interval_data current;
	VEC(struct interval_data) past; /* oldest first */

	uint64_t counting_since; /* realtime */
	struct counts totals[SOURCE_COUNT];
	struct byte_account bytes;
	struct undecoded_bytes undecoded;
	uint64_t position;

	uint64_t published_at; /* CLOCK_MONOTONIC, when its last summary was finished */
};

/* Counts a turn whose capture, if it has one, has been lent a timeline. ETM needs `code`. */
void window_add_turn(struct rolling_window *window, const struct turn *turn,
		     struct symbolizer *code);

/* Moves the current interval into the window and the counters. */
int window_end_interval(struct rolling_window *window, const struct interval_end *end);

/* The time that the window spans. */
struct interval window_span(const struct rolling_window *window);

/* Completes `end->description`, and summarises the window. */
int window_summary(const struct rolling_window *window, const struct interval_end *end,
		   struct symbolizer *symbolizer, json_t **ret);

void window_clear(struct rolling_window *window);
