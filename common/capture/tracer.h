/* A CPU's CoreSight tracer: what must be known of it to decode its trace. */
#pragma once

#include "base/basics.h"

/* In formatted trace, other ids mark padding and triggers. */
#define TRACE_ID_FIRST 0x01
#define TRACE_ID_LAST 0x6f

enum tracer_kind {
	TRACER_NONE,
	TRACER_ETM4,
	TRACER_ETE,
};

/* Bits of TRCCONFIGR. */
enum {
	TRCCONFIGR_BRANCH_BROADCAST = 1 << 3,
	TRCCONFIGR_CYCLE_COUNTS = 1 << 4,
	TRCCONFIGR_CONTEXT_ID = 1 << 6,
	TRCCONFIGR_VMID = 1 << 7,
	TRCCONFIGR_TIMESTAMPS = 1 << 11,
	TRCCONFIGR_RETURN_STACK = 1 << 12,
	TRCCONFIGR_VMID_IS_CONTEXT_ID = 1 << 15,
};

/* The values of sysfs's ts_source that matter. Only the virtual counter is perf's clock. */
enum {
	TS_SOURCE_UNKNOWN = -1,
	TS_SOURCE_VIRTUAL = 1,
};

struct tracer_registers {
	uint32_t configr;
	uint32_t idr0, idr1, idr2, idr8;
	uint32_t authstatus;
	uint32_t devarch; /* ETE only */
};

struct tracer {
	enum tracer_kind kind;
	struct tracer_registers registers;
	int32_t ts_source;
	uint32_t sink_id; /* 0 if unknown, and then ids are taken to be unique in the machine */
	uint8_t trace_id; /* unique within the sink; 0 if unknown */
};

/* The one word of a PERF_RECORD_AUX_OUTPUT_HW_ID. */
enum {
	HW_ID_SINK_SHIFT = 8,
	HW_ID_MINOR_SHIFT = 56,
	HW_ID_MAJOR_SHIFT = 60,
};

/* False, with nothing changed, for a version that is not known. */
static inline bool tracer_take_hw_id(struct tracer *tracer, uint64_t word)
{
	if (word >> HW_ID_MAJOR_SHIFT)
		return false;
	tracer->trace_id = word & 0x7f;
	if (word >> HW_ID_MINOR_SHIFT)
		tracer->sink_id = (uint32_t)(word >> HW_ID_SINK_SHIFT);
	return true;
}

static inline bool tracer_tells_time(const struct tracer *tracer)
{
	return tracer->registers.configr & TRCCONFIGR_TIMESTAMPS &&
	       tracer->ts_source == TS_SOURCE_VIRTUAL;
}
