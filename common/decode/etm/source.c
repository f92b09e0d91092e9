/* CoreSight chunks to lanes: which tracer each byte is from, and where each starts afresh. */
#include "decode/etm/frames.h"
#include "decode/etm/lane.h"

#define BLOCK_SIZE (16 * KIB)
#define TRBE_PADDING 0x70

struct router {
	struct decode_job *job;
	struct lane *lanes; /* one for each of the capture's CPUs */
	VEC(struct lane *) running;
	VEC(const struct chunk *) order;

	const struct chunk *chunk;
	struct deformatter deformatter;
	struct lane *lane_of_id[TRACE_ID_LAST + 1]; /* the running ones */
	uint64_t untold_bytes, stray_bytes;	    /* of no id, and of no known tracer */
};

static void router_clear(struct router *router)
{
	for (size_t i = 0; router->lanes && i < router->job->capture->cpus.count; i++)
		lane_clear(&router->lanes[i]);
	free(router->lanes);
	free(router->running.items);
	free(router->order.items);
}

/* Raw trace from a ring that followed a thread does not say its CPU; the first stands in. */
static const struct capture_cpu *find_by_ring(const struct capture *capture, int32_t ring_cpu)
{
	VEC_FOREACH (cpu, &capture->cpus)
		if (cpu->tracer.kind != TRACER_NONE &&
		    (ring_cpu == CPU_ANY || ring_cpu == cpu->cpu))
			return cpu;
	return NULL;
}

static int start_lane(struct router *router, const struct capture_cpu *cpu, int32_t number,
		      struct lane **ret)
{
	struct lane *lane = &router->lanes[cpu - router->job->capture->cpus.items];

	TRY(VEC_PUSH(&router->running, lane));
	*ret = lane;
	return lane_start(lane, router->chunk, number);
}

/* For a gap that belongs to the ring rather than to one tracer. */
static int report_gap(struct router *router, enum gap_cause cause, uint64_t bytes)
{
	const struct chunk *chunk = router->chunk;
	struct etm_event event = { ETM_GAP, .gap = { .cause = cause, .bytes = bytes } };
	struct sample sample = { .cpu = chunk->cpu,
				 .tid = chunk->tid,
				 .chunk = chunk,
				 .trace = &event,
				 .trace_count = 1 };

	router->job->bytes.damaged += bytes;
	sample_find_task(router->job->capture, &sample, TID_UNKNOWN);
	return sample_deliver(router->job, &sample);
}

static int report_counted(struct router *router, enum gap_cause cause, uint64_t *counted)
{
	uint64_t bytes = *counted;

	*counted = 0;
	return bytes ? report_gap(router, cause, bytes) : 0;
}

static int finish_lanes(void *context)
{
	struct router *router = context;

	VEC_FOREACH (lane, &router->running)
		TRY(lane_finish(*lane));
	router->running.count = 0;
	memset(router->lane_of_id, 0, sizeof(router->lane_of_id));
	TRY(report_counted(router, GAP_NO_SYNC, &router->untold_bytes));
	return report_counted(router, GAP_UNKNOWN_TRACER, &router->stray_bytes);
}

static int take_run(void *context, uint8_t id, const uint8_t *bytes, size_t size)
{
	struct router *router = context;

	if (id == TRACE_ID_UNTOLD) {
		router->untold_bytes += size;
		return 0;
	}
	TRY(report_counted(router, GAP_NO_SYNC, &router->untold_bytes));
	if (id < TRACE_ID_FIRST || id > TRACE_ID_LAST) {
		router->job->bytes.padding += size;
		return 0;
	}
	if (!router->lane_of_id[id]) {
		const struct capture_cpu *cpu =
			capture_find_tracer(router->job->capture, router->chunk->cpu, id);

		if (!cpu) {
			router->stray_bytes += size;
			return 0;
		}
		TRY(start_lane(router, cpu, cpu->cpu, &router->lane_of_id[id]));
	}
	return lane_feed(router->lane_of_id[id], bytes, size);
}

static int take_formatted(struct router *router, const uint8_t *bytes, size_t size)
{
	router->job->bytes.padding += size % FRAME_SIZE;
	return deformatter_feed(&router->deformatter, bytes, size / FRAME_SIZE);
}

static int take_raw(struct router *router, const uint8_t *bytes, size_t size)
{
	if (router->running.count)
		return lane_feed(router->running.items[0], bytes, size);

	const struct capture_cpu *cpu = find_by_ring(router->job->capture, router->chunk->cpu);
	struct lane *lane = NULL;
	size_t padding = 0;

	while (padding < size && bytes[padding] == TRBE_PADDING)
		padding++;
	router->job->bytes.padding += padding;
	if (!cpu || padding == size) {
		router->stray_bytes += size - padding;
		return 0;
	}
	TRY(start_lane(router, cpu, router->chunk->cpu, &lane));
	return lane_feed(lane, bytes + padding, size - padding);
}

static int decode_chunk(struct router *router, const struct chunk *chunk)
{
	uint8_t block[BLOCK_SIZE];

	router->chunk = chunk;
	deformatter_restart(&router->deformatter);
	for (uint64_t at = 0; at < chunk->bytes.size; at += BLOCK_SIZE) {
		size_t size = MIN_OF(chunk->bytes.size - at, BLOCK_SIZE);

		TRY(extent_read(&chunk->bytes, at, block, size));
		TRY(chunk_is_raw(chunk) ? take_raw(router, block, size)
					: take_formatted(router, block, size));
	}
	TRY(finish_lanes(router));
	return chunk->flags & PERF_AUX_FLAG_TRUNCATED ? report_gap(router, GAP_TRUNCATED, 0) : 0;
}

/* As unsigned numbers less one, the unknown time 0 is the latest of all. */
static int compare_chunks(const void *first, const void *second)
{
	const struct chunk *a = *(const struct chunk *const *)first;
	const struct chunk *b = *(const struct chunk *const *)second;

	return a->time != b->time ? COMPARE(a->time - 1, b->time - 1) : COMPARE(a, b);
}

static bool tells_time(const struct capture *capture)
{
	VEC_FOREACH (cpu, &capture->cpus)
		if (tracer_tells_time(&cpu->tracer))
			return capture->ticks.mult;
	return false;
}

int decode_etm(struct decode_job *job)
{
	const struct capture *capture = job->capture;
	SCOPED(router_clear)
	struct router router = { .job = job,
				 .lanes = calloc(capture->cpus.count + 1, sizeof(struct lane)),
				 .deformatter = { .take_run = take_run,
						  .take_barrier = finish_lanes,
						  .context = &router } };

	if (!router.lanes)
		return -ENOMEM;
	if (job->since && !tells_time(capture))
		return -ETIME;
	for (size_t i = 0; i < capture->cpus.count; i++)
		router.lanes[i] = (struct lane){ .job = job,
						 .engine = &opencsd_engine,
						 .cpu = &capture->cpus.items[i] };
	VEC_FOREACH (chunk, &capture->chunks)
		TRY(VEC_PUSH(&router.order, chunk));
	if (job->in_time_order)
		VEC_SORT(&router.order, compare_chunks);
	VEC_FOREACH (chunk, &router.order)
		TRY(decode_chunk(&router, *chunk));
	return 0;
}
