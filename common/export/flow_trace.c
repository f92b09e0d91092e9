/* Flow from instruction trace. Ranges are joined across branches that were not taken. */
#include "export/flow.h"
#include "export/formats.h"

enum path_state {
	PATH_BROKEN,   /* what comes next does not follow from what came before */
	PATH_RUNNING,  /* from `first` to `last`, and not yet counted */
	PATH_BRANCHED, /* `last` was taken, and its target is not yet known */
};

/* Where one CPU has got to. */
struct path_end {
	enum path_state state;
	struct spot first, last;
	uint64_t next_address, next_batch;
	int32_t tid;
};

struct tracing {
	struct flow *flow;
	struct map cpus; /* number -> struct path_end */
};

static void tracing_clear(struct tracing *tracing)
{
	MAP_FOREACH (slot, &tracing->cpus)
		free(slot->pointer);
	map_clear(&tracing->cpus);
}

static int break_path(struct path_end *path)
{
	bool running = path->state == PATH_RUNNING;

	path->state = PATH_BROKEN;
	return running ? flow_add_run(&path->first, path->last.frame.address) : 0;
}

/* Says where the CPU went on. */
static int arrive(struct path_end *path, const struct spot *spot)
{
	if (path->state == PATH_BRANCHED)
		TRY(flow_add_edge(&path->last, spot, false));
	return break_path(path);
}

static int take_range(struct flow *flow, struct path_end *path, const struct sample *sample,
		      const struct etm_range *range)
{
	struct spot start;

	if (range->pathless || !range->instructions)
		return break_path(path);
	TRY(flow_locate(flow, sample, range->start, &start));
	if (path->state != PATH_RUNNING || range->start != path->next_address ||
	    start.mapping != path->first.mapping) {
		TRY(arrive(path, &start));
		path->first = start;
	}
	path->state = PATH_RUNNING;
	path->next_address = range->end;
	path->last = start;
	path->last.frame.address = range->end - range->last_size;
	if (start.mapping && path->last.frame.address >= start.mapping->end)
		TRY(flow_locate(flow, sample, path->last.frame.address, &path->last));
	if (!range->taken || range->ending == ENDS_WITHOUT_BRANCH)
		return 0;
	TRY(break_path(path));
	if (range->ending != ENDS_IN_EXCEPTION_RETURN)
		path->state = PATH_BRANCHED;
	return 0;
}

static int take_event(struct flow *flow, struct path_end *path, const struct sample *sample,
		      const struct etm_event *event)
{
	struct spot spot;

	switch (event->kind) {
	case ETM_RANGE:
		return take_range(flow, path, sample, &event->range);
	case ETM_EXCEPTION:
		/* Straight after a branch, the address to return to is the branch's target. */
		if (!event->exception.return_address)
			return break_path(path);
		TRY(flow_locate(flow, sample, event->exception.return_address, &spot));
		return arrive(path, &spot);
	case ETM_GAP:
		/* Noting the image lets an empty export say which file it lacked. */
		if (event->gap.cause == GAP_MISSING_IMAGE)
			TRY(flow_locate(flow, sample, event->gap.address, &spot));
		return break_path(path);
	case ETM_EXCEPTION_RETURN:
	case ETM_TRACE_ON:
		return break_path(path);
	default:
		return 0;
	}
}

static int take_batch(void *context, const struct sample *sample)
{
	struct tracing *tracing = context;
	struct map_slot *slot = map_insert(&tracing->cpus, KEY(sample->cpu, 0));

	if (slot && !slot->pointer)
		slot->pointer = calloc(1, sizeof(struct path_end));
	if (!slot || !slot->pointer)
		return -ENOMEM;

	struct path_end *path = slot->pointer;

	/* A filter may have taken the very event that told of a break. */
	if (sample->batch != path->next_batch || sample->tid != path->tid)
		TRY(break_path(path));
	path->next_batch = sample->batch + 1;
	path->tid = sample->tid;
	for (size_t i = 0; i < sample->trace_count; i++)
		TRY(take_event(tracing->flow, path, sample, &sample->trace[i]));
	return 0;
}

int flow_read_trace(struct flow *flow)
{
	SCOPED(tracing_clear) struct tracing tracing = { .flow = flow };

	TRY(export_visit(flow->job, (struct export_pass){ take_batch, &tracing, false }));
	MAP_FOREACH (slot, &tracing.cpus)
		TRY(break_path(slot->pointer));
	return 0;
}
