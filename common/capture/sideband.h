/* Side-band records wait here until they can be told to a timeline in order of time. */
#pragma once

#include "capture/perf_record.h"

struct sideband_entry {
	struct sample_id id;
	uint64_t arrival; /* breaks ties */
	uint32_t type;
	uint16_t misc;
	size_t offset, size; /* of the body in the queue's bytes */
};

struct sideband_queue {
	VEC(struct sideband_entry) entries;
	byte_buffer bodies;
	uint64_t arrivals;
	uint64_t newest; /* time of any record ever added */
};

bool sideband_wanted(uint32_t record_type);
int sideband_add(struct sideband_queue *queue, const struct perf_record *record,
		 const struct sample_id *id);

/* Moves the records no later than `until` to the end of another queue. */
int sideband_move(struct sideband_queue *from, struct sideband_queue *to, uint64_t until);

/* Tells the timeline of the records no later than `until`, and drops them. */
int sideband_apply(struct sideband_queue *queue, struct timeline *timeline, uint64_t until);

void sideband_clear(struct sideband_queue *queue);
