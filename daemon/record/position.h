/*
 * How far an overwriting AUX ring has been written: a 64-bit position that only grows.
 *
 * CoreSight's head is that already. SPE's head is an offset, from 0 to the ring's size inclusive,
 * and repeats every lap. There the position is rebuilt from AUX records: each covers at most half
 * the ring, and the driver's padding at the end of a half, which none covers, is the gap between
 * two of them.
 */
#pragma once

#include "base/vec.h"

enum head_kind {
	HEAD_MONOTONIC,
	HEAD_WRAPPED,
};

/* Where a run of trace ended, which is a record boundary. */
struct mark {
	uint64_t position;
	uint64_t flags; /* PERF_AUX_FLAG_* */
	uint64_t time;	/* on perf's clock; 0 if unknown */
};

struct position {
	enum head_kind kind;
	uint64_t size; /* of the ring; a power of two */
	uint64_t value;
	VEC(struct mark) marks; /* oldest first; the first may have been overwritten */

	/* Without some AUX records, whole laps may be missing from `value`. */
	bool in_doubt;
	uint64_t doubtful_until;
};

/* How the bytes between a reader's place and the position divide. */
struct unread {
	uint64_t overwritten;
	uint64_t pre_boundary; /* intact, but no record is known to begin among them */
	uint64_t from;	       /* where to decode */
};

/* For an AUX record, whose offset is the end of its run in overwrite mode. */
void position_note_run(struct position *position, uint64_t end, uint64_t size, uint64_t flags);

/* Says when the last run ended. */
void position_note_time(struct position *position, uint64_t time);

/* For the head of a stopped ring, after all its AUX records. */
void position_note_head(struct position *position, uint64_t head);

void position_note_lost_records(struct position *position);

uint64_t position_wraps(const struct position *position);
uint64_t position_overwritten(const struct position *position);

/* `read_until` is 0, or the position at an earlier stop. */
struct unread position_unread(const struct position *position, uint64_t read_until);

/* Whether the writer has entered another half, after which it would reach unread bytes. */
bool position_crossed_half(const struct position *position, uint64_t read_until);

void position_clear(struct position *position);
