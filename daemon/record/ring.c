#include "record/ring.h"

#include "base/clock.h"

#define FAULT_FLAGS (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL | PERF_AUX_FLAG_COLLISION)

int ring_open(struct ring *ring, const struct event_request *request, enum host_step *step)
{
	TRY(event_open(&ring->event, request, step));
	ring->attr = request->attr.perf;
	ring->for_cgroup = request->cgroup_fd >= 0;
	ring->position.kind = request->aux_size ? HEAD_WRAPPED : HEAD_MONOTONIC;
	ring->position.size = request->aux_size ? request->aux_size : request->data_size;
	ring->read_until = ring->time_running = 0;
	ring->stalled = false;
	ring->opened_at = monotonic_now();
	ring_start(ring);
	return 0;
}

void ring_close(struct ring *ring)
{
	ring_copy_clear(&ring->retained);
	if (ring_copy(ring, 0, &ring->retained) < 0 || ring_copy_finish(&ring->retained) < 0)
		ring_copy_clear(&ring->retained);
	ring->past = ring_counts(ring);
	position_clear(&ring->position);
	event_drop(&ring->wakeup);
	event_close(&ring->event);
}

void ring_clear(struct ring *ring)
{
	event_drop(&ring->wakeup);
	event_close(&ring->event);
	position_clear(&ring->position);
	ring_copy_clear(&ring->retained);
}

static void take_notice(void *context, struct perf_record record)
{
	struct ring *ring = context;
	struct sample_id id = perf_record_sample_id(&record, &ring->attr);
	struct aux_body run;

	if (record.type == PERF_RECORD_AUX && perf_record_take(&record.body, &run, sizeof(run))) {
		position_note_run(&ring->position, run.offset, run.size, run.flags & FAULT_FLAGS);
		ring->past.collisions += (run.flags & PERF_AUX_FLAG_COLLISION) != 0;
		ring->past.truncations += (run.flags & PERF_AUX_FLAG_TRUNCATED) != 0;
		ring->truncated |= run.flags & PERF_AUX_FLAG_TRUNCATED;
		ring->run_ended = true;
	} else if (record.type == PERF_RECORD_ITRACE_START) {
		ring->run_ended = false;
		if (ring->schedule)
			(void)sideband_add(ring->schedule, &record, &id);
	} else if (record.type == PERF_RECORD_LOST && cursor_take(&record.body, 8)) {
		ring->past.lost_records += cursor_u64(&record.body);
		position_note_lost_records(&ring->position);
	}
}

void ring_drain(struct ring *ring)
{
	if (!ring->event.aux)
		ring->position.value = event_backward_position(&ring->event);
	else if (event_drain(&ring->event, take_notice, ring))
		position_note_lost_records(&ring->position);
}

bool ring_needs_turn(const struct ring *ring)
{
	if (!ring->event.aux)
		return ring->position.value - ring->read_until >= ring->position.size / 4;
	/* A cgroup's event ends a run at every switch, and mends itself at the next. */
	return ring->truncated || ring->position.in_doubt ||
	       (ring->run_ended && !ring->for_cgroup) ||
	       position_crossed_half(&ring->position, ring->read_until);
}

void ring_stop(struct ring *ring)
{
	ring_drain(ring);

	uint64_t before = ring->position.value;

	event_disable(&ring->event);
	ring->stopped_at = monotonic_now();

	bool ended_unasked = ring->run_ended && !ring->truncated && !ring->for_cgroup;

	ring_drain(ring);
	if (!ring->event.aux)
		return;
	position_note_head(&ring->position, event_aux_head(&ring->event));

	/*
	 * A buffer fault ends a run and leaves the hardware off, with no flag. After a full half
	 * the driver begins a new run, whose records or padding would have moved the head by now.
	 */
	if (ended_unasked && ring->run_ended && ring->position.value == before &&
	    before % (ring->position.size / 2))
		ring->past.buffer_faults++;
}

void ring_start(struct ring *ring)
{
	/* Enabling returns 0 even if the event does not start, so look at whether it ran. */
	uint64_t running = event_time_running(&ring->event);

	ring->stalled = ring->stopped_at > ring->opened_at && running == ring->time_running &&
			!ring->for_cgroup;
	ring->time_running = running;
	ring->run_ended = ring->truncated = false;
	event_enable(&ring->event);
}

struct ring_counts ring_counts(const struct ring *ring)
{
	struct ring_counts counts = ring->past;

	if (event_is_open(&ring->event)) {
		counts.position += ring->position.value;
		counts.wraps += position_wraps(&ring->position);
		counts.overwritten += position_overwritten(&ring->position);
	}
	return counts;
}
