#include "decode/etm/lane.h"

#include "symbols/code.h"

/* A file from before TRCCONFIGR told has the id, if it has one, in CONTEXTIDR_EL1. */
static int32_t traced_tid(const struct lane *lane)
{
	const struct etm_context *context = &lane->context;
	bool in_vmid = lane->cpu->tracer.registers.configr &
		       (TRCCONFIGR_VMID | TRCCONFIGR_VMID_IS_CONTEXT_ID);
	uint32_t id = in_vmid ? context->vmid : context->context_id;

	if (!(in_vmid ? context->has_vmid : context->has_context_id) ||
	    lane->job->capture->foreign_context_ids || id > INT32_MAX)
		return TID_UNKNOWN;
	/* The idle thread never runs user code: this kernel does not write the register. */
	return id == TID_IDLE && context->exception_level == 0 ? TID_UNKNOWN : (int32_t)id;
}

static void find_thread(struct lane *lane)
{
	const struct capture *capture = lane->job->capture;
	struct sample *sample = &lane->sample;
	struct interval steady;

	sample->tid = traced_tid(lane);
	sample->attribution = BY_CONTEXT;
	if (sample->tid == TID_UNKNOWN && sample->time) {
		sample->tid =
			timeline_running(capture->timeline, sample->cpu, sample->time, &steady);
		sample->attribution = BY_SWITCH;
	}
	if (sample->tid == TID_UNKNOWN) {
		sample->tid = sample->chunk->tid;
		sample->attribution = sample->tid == TID_UNKNOWN ? BY_NOTHING : BY_RING;
	}
	lane->task_confirmed = false;
	sample->place.in_kernel = lane->context.exception_level > 0;
	sample_find_task(capture, sample, TID_UNKNOWN);
}

static struct location locate(const struct lane *lane, uint64_t address)
{
	return (struct location){
		address, sample_mapping(lane->job->capture, &lane->sample, frame_at(address)),
		lane->sample.pid
	};
}

/*
 * Without a time, nothing says on which side of an exec the trace lies, so its first address
 * decides. An exec changes the context, so no range is then waiting for the old answer.
 */
static void confirm_task(struct lane *lane, uint64_t address)
{
	struct sample *sample = &lane->sample;

	lane->task_confirmed = true;
	if (sample->time || !sample->task.process || frame_at(address).in_kernel)
		return;
	sample->task = timeline_task_with_code(lane->job->capture->timeline, sample->tid,
					       sample_lookup_time(sample), address);
	sample->pid = sample->task.process->pid;
}

static size_t read_code(void *context, uint64_t address, const uint8_t **ret)
{
	struct lane *lane = context;

	if (!lane->task_confirmed)
		confirm_task(lane, address);
	if (!lane->job->symbolizer)
		return 0;

	struct location location = locate(lane, address);
	struct code code = symbolizer_code(lane->job->symbolizer, &location);

	*ret = code.bytes;
	return code.size;
}

static int deliver(struct lane *lane, const struct etm_event *events, size_t count)
{
	lane->sample.trace = events;
	lane->sample.trace_count = count;
	lane->sample.batch += count > 0;
	return count ? sample_deliver(lane->job, &lane->sample) : 0;
}

/* The trace names an address at each indirect branch, but a stay in one image is one gap. */
static bool is_new_gap(struct lane *lane, struct etm_gap *gap)
{
	if (gap->cause != GAP_MISSING_IMAGE) {
		lane->job->bytes.decoded -= gap->bytes;
		lane->job->bytes.damaged += gap->bytes;
		lane->in_missing_code = false;
		return true;
	}

	const struct mapping *mapping = locate(lane, gap->address).mapping;
	bool continues = lane->in_missing_code && lane->missing == mapping;

	if (!mapping && !frame_at(gap->address).in_kernel)
		gap->cause = GAP_NO_MAPPING;
	lane->in_missing_code = true;
	lane->missing = mapping;
	return !continues;
}

static void change_state(struct lane *lane, const struct etm_event *event)
{
	const struct tick_conversion *ticks = &lane->job->capture->ticks;
	int32_t before = lane->sample.tid;

	if (event->kind == ETM_CONTEXT)
		lane->context = event->context;
	else if (tracer_tells_time(&lane->cpu->tracer) && ticks->mult && event->ticks)
		lane->sample.time = ticks_to_time(ticks, event->ticks);
	else
		return;
	find_thread(lane);
	lane->in_missing_code &= lane->sample.tid == before;
}

/* A wrapped ring begins in mid-flow, where the trace itself says nothing of a break. */
static int announce(struct lane *lane, const struct etm_event *first)
{
	static const struct etm_event trace_on = { .kind = ETM_TRACE_ON };

	lane->announced = true;
	return first->kind == ETM_TRACE_ON ? 0 : deliver(lane, &trace_on, 1);
}

static int take_events(void *context, struct etm_event *events, size_t count)
{
	struct lane *lane = context;
	size_t kept = 0;

	if (!lane->announced)
		TRY(announce(lane, events));
	for (size_t i = 0; i < count; i++) {
		enum etm_event_kind kind = events[i].kind;

		if (kind == ETM_RANGE)
			lane->in_missing_code = false;
		if (kind == ETM_GAP && !is_new_gap(lane, &events[i].gap))
			continue;
		if (kind == ETM_CONTEXT || kind == ETM_TIMESTAMP) {
			TRY(deliver(lane, events, kept));
			kept = 0;
			change_state(lane, &events[i]);
		}
		events[kept++] = events[i];
	}
	return deliver(lane, events, kept);
}

int lane_start(struct lane *lane, const struct chunk *chunk, int32_t cpu)
{
	struct etm_listener listener = { read_code, take_events, lane };

	if (!lane->decoder)
		TRY(lane->engine->open(&lane->cpu->tracer, &listener, &lane->decoder));
	lane->running = true;
	lane->announced = lane->in_missing_code = false;
	lane->context = (struct etm_context){ 0 };
	lane->sample = (struct sample){
		.cpu = cpu, .event = lane->cpu->event, .batch = lane->sample.batch, .chunk = chunk
	};
	find_thread(lane);
	return 0;
}

int lane_feed(struct lane *lane, const uint8_t *bytes, size_t size)
{
	lane->job->bytes.decoded += size;
	return lane->engine->feed(lane->decoder, bytes, size);
}

int lane_finish(struct lane *lane)
{
	lane->running = false;
	return lane->engine->finish(lane->decoder);
}

void lane_clear(struct lane *lane)
{
	if (lane->decoder)
		lane->engine->close(MOVE(lane->decoder));
}
