#include "profile/pace.h"

#include "base/clock.h"

/* Linux asks for a sync, which brings a timestamp, every 4 KiB: about 7,000 ranges. */
#define MAX_HELD_EVENTS 32768
#define MAX_HELD_SAMPLES 1024

struct pace_lane {
	VEC(struct sample) samples;
	VEC(struct etm_event) events;
	uint64_t instructions; /* in `events` */
	size_t last_break;     /* its index plus one; or 0 */
	uint64_t time;	       /* that was reached */
	bool anchored;	       /* else the events may start any time after it */
};

static uint64_t instructions_in(const struct etm_event *event)
{
	return event->kind == ETM_RANGE ? event->range.instructions : 0;
}

/* Spreads the held events from the lane's time to `until`. */
static int spread(struct pacer *pacer, struct pace_lane *lane, uint64_t until)
{
	uint64_t span = until - lane->time;
	uint64_t busy = lane->last_break ? MIN_OF(span, lane->instructions) : span;
	uint64_t base = lane->time, done = 0;
	struct paced_event paced = { .time.until = base };
	size_t at = 0;

	VEC_FOREACH (sample, &lane->samples) {
		paced.sample = sample;
		for (size_t i = 0; i < sample->trace_count; i++) {
			paced.event = &lane->events.items[at++];
			done += instructions_in(paced.event);
			if (at == lane->last_break)
				base += span - busy;
			paced.time.from = paced.time.until;
			paced.time.until = base + (uint64_t)((__uint128_t)busy * done /
							     MAX_OF(lane->instructions, 1));
			TRY(pacer->visit(pacer->context, &paced));
		}
	}
	return 0;
}

/* `timestamp` is 0 if none ends the events. */
static int release(struct pacer *pacer, struct pace_lane *lane, uint64_t timestamp)
{
	if (!lane->samples.count)
		return 0;

	uint64_t before = lane->time;

	if (!lane->anchored) {
		uint64_t end = timestamp ? timestamp : lane->samples.items[0].chunk->time;

		lane->time = MAX_OF(lane->time, time_before(end, lane->instructions));
	}

	uint64_t until =
		MAX_OF(timestamp ? timestamp : lane->time + lane->instructions, lane->time);

	TRY(spread(pacer, lane, until));
	/* A chunk's own time is only a bound, and must not hold back a later timestamp. */
	lane->time = lane->anchored || timestamp ? until : before;
	lane->samples.count = lane->events.count = lane->last_break = lane->instructions = 0;
	return 0;
}

static int hold(struct pace_lane *lane, const struct sample *sample)
{
	TRY(VEC_PUSH(&lane->samples, *sample));
	for (size_t i = 0; i < sample->trace_count; i++) {
		const struct etm_event *event = &sample->trace[i];

		TRY(VEC_PUSH(&lane->events, *event));
		lane->instructions += instructions_in(event);
		if (event->kind == ETM_GAP || event->kind == ETM_TRACE_ON)
			lane->last_break = lane->events.count;
	}
	return 0;
}

int pacer_finish(struct pacer *pacer)
{
	MAP_FOREACH (slot, &pacer->lanes) {
		struct pace_lane *lane = slot->pointer;

		TRY(release(pacer, lane, 0));
		lane->anchored = false;
		VEC_CLEAR(&lane->samples);
		VEC_CLEAR(&lane->events);
	}
	return 0;
}

static struct pace_lane *find_lane(struct pacer *pacer, int32_t cpu)
{
	struct map_slot *slot = map_find(&pacer->lanes, KEY(cpu, 0));

	if (slot)
		return slot->pointer;

	AUTO(free) struct pace_lane *lane = calloc(1, sizeof(*lane));

	slot = lane ? map_insert(&pacer->lanes, KEY(cpu, 0)) : NULL;
	if (slot)
		slot->pointer = MOVE(lane);
	return slot ? slot->pointer : NULL;
}

int pacer_take(void *context, const struct sample *sample)
{
	struct pacer *pacer = context;
	struct pace_lane *lane = find_lane(pacer, sample->cpu);

	if (!lane)
		return -ENOMEM;
	if (sample->chunk != pacer->chunk)
		TRY(pacer_finish(pacer));
	pacer->chunk = sample->chunk;
	if (sample->time && (sample->trace[0].kind == ETM_TIMESTAMP || !lane->anchored)) {
		TRY(release(pacer, lane, sample->time));
		lane->time = MAX_OF(lane->time, sample->time);
		lane->anchored = pacer->timed = true;
	} else if (lane->events.count >= MAX_HELD_EVENTS ||
		   lane->samples.count >= MAX_HELD_SAMPLES) {
		TRY(release(pacer, lane, 0));
	}
	return hold(lane, sample);
}

void pacer_clear(struct pacer *pacer)
{
	MAP_FOREACH (slot, &pacer->lanes) {
		struct pace_lane *lane = slot->pointer;

		free(lane->samples.items);
		free(lane->events.items);
		free(lane);
	}
	map_clear(&pacer->lanes);
}
