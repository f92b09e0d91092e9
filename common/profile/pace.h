/*
 * Gives each event of instruction trace a time, by holding a CPU's events until its next timestamp.
 * The time between two timestamps is shared among the instructions, unless tracing broke off there:
 * then, as where a timestamp is lacking, an instruction takes a nanosecond, and the break the rest.
 */
#pragma once

#include "decode/decode.h"

struct paced_event {
	const struct sample *sample; /* only its thread and CPU hold */
	const struct etm_event *event;
	struct interval time; /* a CPU's never goes back; meaningless without timestamps */
};

struct pacer {
	int (*visit)(void *context, const struct paced_event *paced);
	void *context;
	bool timed; /* a timestamp has been seen */

	struct map lanes; /* by CPU */
	const struct chunk *chunk;
};

/* A decode_job's `visit`, whose context is the pacer. */
int pacer_take(void *context, const struct sample *sample);

/* Hands over what is still held. */
int pacer_finish(struct pacer *pacer);

void pacer_clear(struct pacer *pacer);
