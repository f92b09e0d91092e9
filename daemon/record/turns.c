/* A turn stops one ring, copies what is new for the rolling summary, and starts it again. */
#include "base/clock.h"
#include "decode/spe/parser.h"
#include "record/recording.h"

/* Hardware that faults as soon as it starts is retried at the next tick, not in a loop. */
#define SHORTEST_RESTART_SPACING (2 * NS_PER_MS)

void recording_report_faults(struct recording_ring *slot)
{
	struct ring_counts now = ring_counts(&slot->ring);

	for (; slot->reported.truncations < now.truncations; slot->reported.truncations++)
		recording_note_recovery(slot->recording, RECOVERY_TRUNCATION, slot->ring.cpu);
	for (; slot->reported.buffer_faults < now.buffer_faults; slot->reported.buffer_faults++)
		recording_note_recovery(slot->recording, RECOVERY_BUFFER_FAULT, slot->ring.cpu);
}

void recording_look_for_context_ids(struct recording *recording, const struct ring_copy *copy)
{
	struct spe_piece piece = { .kind = SPE_PIECE_PADDING };

	if (!recording_needs_switches(recording) ||
	    recording->plan.description->foreign_context_ids)
		return;
	for (size_t at = 0; at < copy->size && piece.kind == SPE_PIECE_PADDING; at += piece.size)
		spe_parse(copy->bytes + at, copy->size - at, copy->position + at, &piece);
	recording->context_ids_seen =
		piece.kind == SPE_PIECE_RECORD && spe_has(&piece.record, SPE_CONTEXT_ID);
}

static int capture_of_turn(const struct recording *recording, int cpu, struct ring_copy *copy,
			   struct capture **ret)
{
	AUTO(capture_free) struct capture *capture = NULL;

	TRY(ring_copy_finish(copy));
	TRY(capture_copy_description(recording->plan.description, &capture));
	capture->ticks = recording->ticks;
	TRY(ring_copy_add_to(copy, cpu, false, capture));
	*ret = MOVE(capture);
	return 0;
}

static void describe_turn(struct recording_ring *slot, const struct unread *unread,
			  struct turn *turn)
{
	struct ring *ring = &slot->ring;
	struct ring_counts now = ring_counts(ring);

	turn->serial = slot->recording->serial;
	turn->source = slot->recording->plan.description->source;
	turn->undecoded.overwritten = unread->overwritten;
	turn->undecoded.pre_boundary = unread->pre_boundary;
	turn->collisions = now.collisions - slot->summarised.collisions;
	turn->truncations = now.truncations - slot->summarised.truncations;
	if (!turn->capture)
		turn->undecoded.skipped =
			turn->advance - unread->overwritten - unread->pre_boundary;
	slot->summarised = now;
}

/* Returns the turn, or NULL if nothing is new. */
static struct turn *take_turn(struct recording_ring *slot, bool restart)
{
	struct recording *recording = slot->recording;
	const struct recorder_outputs *outputs = &recording->context->outputs;
	struct ring *ring = &slot->ring;
	SCOPED(ring_copy_clear) struct ring_copy copy = { 0 };
	AUTO(free) struct turn *turn = calloc(1, sizeof(*turn));

	ring_stop(ring);

	uint64_t end = ring->position.value;
	struct unread unread = position_unread(&ring->position, ring->read_until);
	bool copied = turn && outputs->has_room(outputs->context, end - unread.from) &&
		      ring_copy(ring, ring->read_until, &copy) == 0;

	if (restart)
		ring_start(ring);
	slot->last_turn = ring->stopped_at;
	recording_report_faults(slot);
	if (!turn || end == ring->read_until)
		return NULL;
	turn->advance = end - ring->read_until;
	ring->read_until = end;
	recording_look_for_context_ids(recording, &copy);
	if (copied && capture_of_turn(recording, ring->cpu, &copy, &turn->capture) == 0)
		unread = copy.unread;
	describe_turn(slot, &unread, turn);
	return MOVE(turn);
}

/* Side-band goes first: it explains the trace. */
static void hand_over(struct recording *recording, struct turn *turn)
{
	struct recording_context *context = recording->context;

	if (!turn)
		return;
	watcher_drain(&context->watcher);
	context->outputs.turn(context->outputs.context, turn);
}

void recording_attend_ring(struct recording_ring *slot)
{
	struct ring *ring = &slot->ring;

	if (!event_is_open(&ring->event))
		return;
	ring->schedule = recording_needs_switches(slot->recording)
				 ? &slot->recording->context->watcher.queue
				 : NULL;
	ring_drain(ring);
	if (ring_needs_turn(ring) &&
	    (!ring->truncated || monotonic_now() - slot->last_turn > SHORTEST_RESTART_SPACING))
		hand_over(slot->recording, take_turn(slot, true));
}

void recording_attend(struct recording *recording)
{
	VEC_FOREACH (slot, &recording->rings)
		recording_attend_ring(slot);
}

void recording_close_ring(struct recording_ring *slot)
{
	if (!event_is_open(&slot->ring.event))
		return;
	recording_count_time(slot->recording);
	hand_over(slot->recording, take_turn(slot, false));
	ring_close(&slot->ring);
	slot->recording->context->status_changed = true;
}

void recording_count_time(struct recording *recording)
{
	uint64_t now = monotonic_now();
	uint64_t elapsed = now - recording->counted_until;
	const struct capture *description = recording->plan.description;

	recording->counted_until = now;
	VEC_FOREACH (slot, &recording->rings) {
		bool open = event_is_open(&slot->ring.event);
		bool planned =
			!description->cpus.count || capture_find_cpu(description, slot->ring.cpu);

		recording->recorded += open ? elapsed : 0;
		if (open ||
		    (planned && cpulist_has(&recording->context->watcher.online, slot->ring.cpu)))
			recording->possible += elapsed;
	}
}

void recording_read_rings(struct recording *recording)
{
	VEC_FOREACH (slot, &recording->rings)
		if (event_is_open(&slot->ring.event))
			hand_over(recording, take_turn(slot, true));
}

void recording_end_interval(struct recording *recording, bool last)
{
	struct recording_context *context = recording->context;
	AUTO(free) struct interval_end *end = calloc(1, sizeof(*end));

	if (!end || capture_copy_description(recording->plan.description, &end->description) < 0)
		return;
	recording_count_time(recording);
	end->label = recording_label(recording);
	end->window = context->summary_window;
	end->recorded = recording->recorded;
	end->possible = recording->possible;
	end->last = last;
	end->description->clock =
		(struct clock_pair){ recording->counted_until, recording->counted_until,
				     clock_now(CLOCK_REALTIME) };
	VEC_FOREACH (slot, &recording->rings) {
		struct capture_cpu *cpu = capture_find_cpu(end->description, slot->ring.cpu);

		if (cpu)
			cpu->position = ring_counts(&slot->ring).position;
	}
	recording->recorded = recording->possible = 0;
	context->outputs.interval_end(context->outputs.context, MOVE(end));
}
