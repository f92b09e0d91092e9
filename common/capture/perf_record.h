/* The fields that the kernel's records share, whose presence depends on the event's attr. */
#pragma once

#include "base/cursor.h"
#include "capture/branch_stack.h"
#include "capture/capture.h"

struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct cursor body;
};

/* From a sample, or from the end of another record. What the attr leaves out is unknown. */
struct sample_id {
	int32_t pid, tid; /* or TID_UNKNOWN */
	int32_t cpu;	  /* or CPU_ANY */
	uint64_t time;	  /* or 0 */
};

struct perf_sample {
	struct sample_id id;
	uint64_t ip;
	uint64_t period;
	const uint8_t *chain; /* 64-bit entries, context markers among them; maybe unaligned */
	uint64_t chain_length;
	struct branch_stack branches;
};

/* For a record that is known to be whole. */
struct perf_record perf_record_at(const void *bytes);

struct sample_id perf_record_sample_id(const struct perf_record *record,
				       const struct perf_event_attr *attr);

/* False if the record is shorter than its attr promises. */
bool perf_sample_parse(const struct perf_record *record, const struct perf_event_attr *attr,
		       struct perf_sample *ret);

/* Which of a capture's events, of which there must be one, wrote the record. */
size_t capture_event_of(const struct capture *capture, const struct perf_record *record);

/* Copies the start of the body, with zeros for what is missing. False if any is. */
bool perf_record_take(struct cursor *body, void *to, size_t size);
