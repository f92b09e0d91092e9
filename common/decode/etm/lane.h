/* One tracer's bytes on their way through an engine: finds the events' thread, time and code. */
#pragma once

#include "decode/etm/engine.h"
#include "decode/sources.h"

struct lane {
	struct decode_job *job;
	const struct etm_engine *engine;
	const struct capture_cpu *cpu;
	void *decoder; /* NULL until there are bytes */

	bool running; /* between lane_start() and lane_finish() */
	bool announced;
	struct etm_context context;
	struct sample sample;
	bool task_confirmed;  /* by an address, since the last context */
	bool in_missing_code; /* no instruction has been decoded since a gap in `missing` */
	const struct mapping *missing;
};

/* `cpu` is what samples report: CPU_ANY if the tracer only stands in for an unknown one. */
int lane_start(struct lane *lane, const struct chunk *chunk, int32_t cpu);
int lane_feed(struct lane *lane, const uint8_t *bytes, size_t size);
int lane_finish(struct lane *lane);
void lane_clear(struct lane *lane);
