#include "capture/perf_writer_steps.h"

/* Above the kernel's limit, so no real thread has it. */
#define STAND_IN_TID INT32_MAX

/* The time for which a process holds its pid. A record reaches it only then. */
struct tenure {
	const struct process *process;
	const struct thread_span *opening; /* its leader's first span; NULL if that is forgotten */
	bool leader_named;		   /* in the end */
	uint64_t from, until;
};

struct planner {
	VEC(const struct thread *) threads; /* by tid */
	VEC(struct tenure) tenures;
	struct map tenure_index; /* serial -> index */
	step_list *steps;
};

static void planner_clear(struct planner *planner)
{
	free(planner->threads.items);
	free(planner->tenures.items);
	map_clear(&planner->tenure_index);
}

static struct tenure *find_tenure(const struct planner *planner, const struct process *process)
{
	size_t index = map_find(&planner->tenure_index, KEY(process->serial, 0))->number;

	return &planner->tenures.items[index];
}

static int index_tenure(struct planner *planner, const struct tenure *tenure)
{
	struct map_slot *slot = map_insert(&planner->tenure_index, KEY(tenure->process->serial, 0));

	if (!slot)
		return -ENOMEM;
	slot->number = (size_t)(tenure - planner->tenures.items);
	return 0;
}

static int note_span(struct planner *planner, const struct thread *thread,
		     const struct thread_span *span)
{
	const struct process *process = span->process;

	if (!map_find(&planner->tenure_index, KEY(process->serial, 0))) {
		TRY(VEC_PUSH(&planner->tenures,
			     (struct tenure){ .process = process, .from = process->start }));
		TRY(index_tenure(planner, VEC_LAST(&planner->tenures)));
	}
	if (thread->tid != process->pid)
		return 0;

	struct tenure *tenure = find_tenure(planner, process);

	tenure->leader_named = span->comm[0];
	if (tenure->opening)
		return 0;
	tenure->opening = span;
	/* A first span may be what is left of an older process. */
	tenure->from =
		span == thread->spans.items ? MIN_OF(process->start, span->start) : span->start;
	return 0;
}

static int compare_threads(const void *a, const void *b)
{
	return COMPARE((*(const struct thread *const *)a)->tid,
		       (*(const struct thread *const *)b)->tid);
}

static int compare_tenures(const void *first, const void *second)
{
	const struct tenure *a = first;
	const struct tenure *b = second;

	if (a->process->pid != b->process->pid)
		return COMPARE(a->process->pid, b->process->pid);
	/* Openings of one pid lie in one array, in order, and forgotten ones came before them. */
	if (a->opening != b->opening)
		return COMPARE((uintptr_t)a->opening, (uintptr_t)b->opening);
	return a->from != b->from ? COMPARE(a->from, b->from)
				  : COMPARE(a->process->serial, b->process->serial);
}

static int find_tenures(struct planner *planner)
{
	VEC_FOREACH (thread, &planner->threads)
		VEC_FOREACH (span, &(*thread)->spans)
			TRY(note_span(planner, *thread, span));
	VEC_SORT(&planner->tenures, compare_tenures);
	for (size_t i = planner->tenures.count; i-- > 0;) {
		struct tenure *tenure = &planner->tenures.items[i];
		bool succeeded = i + 1 < planner->tenures.count &&
				 tenure[1].process->pid == tenure->process->pid;

		tenure->until = succeeded ? tenure[1].from : TIME_NEVER;
		tenure->from = MIN_OF(tenure->from, tenure->until);
		TRY(index_tenure(planner, tenure));
	}
	return 0;
}

static int add_step(struct planner *planner, const struct tenure *tenure, struct step step)
{
	step.time = MIN_OF(MAX_OF(step.time, tenure->from), tenure->until);
	step.process_rank = (size_t)(tenure - planner->tenures.items);
	step.sequence = planner->steps->count;
	step.pid = tenure->process->pid;
	return VEC_PUSH(planner->steps, step);
}

static int add_name(struct planner *planner, const struct tenure *tenure, uint64_t time,
		    int32_t tid, const char *comm)
{
	return add_step(planner, tenure,
			(struct step){ .time = time, .kind = STEP_NAME, .tid = tid, .comm = comm });
}

static int plan_process(struct planner *planner, const struct tenure *tenure)
{
	const struct process *process = tenure->process;
	const struct space *space = process->space;
	struct step opening = { .kind = process->began_with_exec ? STEP_EXEC : STEP_FORK,
				.tid = process->pid,
				.comm = tenure->opening ? tenure->opening->comm : process->comm };

	TRY(add_step(planner, tenure, opening));
	if (opening.kind == STEP_FORK && opening.comm[0])
		TRY(add_name(planner, tenure, 0, process->pid, opening.comm));
	/* A process whose leader has no name took one from another thread, which may be gone. */
	if (!opening.comm[0] && !tenure->leader_named && process->comm[0])
		TRY(add_name(planner, tenure, 0, STAND_IN_TID, process->comm));
	for (size_t i = 0; space && i < space->mappings.count; i++)
		TRY(add_step(planner, tenure,
			     (struct step){ .time = space->mappings.items[i].time,
					    .kind = STEP_MAP,
					    .tid = process->pid,
					    .mapping = &space->mappings.items[i] }));
	return 0;
}

static int plan_span(struct planner *planner, int32_t tid, const struct thread_span *span,
		     const struct thread_span *previous)
{
	const struct tenure *tenure = find_tenure(planner, span->process);
	/* A name given to a nameless span would reach back to its start. */
	bool renamed = tid == span->process->pid ||
		       (previous && previous->process == span->process && previous->comm[0]);

	if (span == tenure->opening)
		return 0;
	if (!renamed)
		TRY(add_step(planner, tenure,
			     (struct step){ .time = span->start, .kind = STEP_FORK, .tid = tid }));
	return renamed || span->comm[0] ? add_name(planner, tenure, span->start, tid, span->comm)
					: 0;
}

static int plan_thread(struct planner *planner, const struct thread *thread)
{
	const struct thread_span *last = VEC_LAST(&thread->spans);
	const struct thread_span *previous = NULL;

	VEC_FOREACH (span, &thread->spans) {
		/* It might be told after its successor. Only a leader's leaves a trace. */
		bool lasts_no_time = span != last && span[1].start == span->start;

		if (lasts_no_time && thread->tid != span->process->pid)
			continue;
		TRY(plan_span(planner, thread->tid, span, previous));
		previous = span;
	}
	if (thread->exit_time == TIME_NEVER)
		return 0;
	return VEC_PUSH(planner->steps,
			(struct step){ .time = MAX_OF(thread->exit_time, last->start),
				       .process_rank = SIZE_MAX,
				       .sequence = planner->steps->count,
				       .kind = STEP_EXIT,
				       .pid = last->process->pid,
				       .tid = thread->tid });
}

static int compare_steps(const void *first, const void *second)
{
	const struct step *a = first;
	const struct step *b = second;

	if (a->time != b->time)
		return COMPARE(a->time, b->time);
	return a->process_rank != b->process_rank ? COMPARE(a->process_rank, b->process_rank)
						  : COMPARE(a->sequence, b->sequence);
}

int timeline_steps(const struct timeline *timeline, step_list *steps)
{
	SCOPED(planner_clear) struct planner planner = { .steps = steps };

	MAP_FOREACH (slot, &timeline->threads)
		TRY(VEC_PUSH(&planner.threads, slot->pointer));
	VEC_SORT(&planner.threads, compare_threads);
	TRY(find_tenures(&planner));
	VEC_FOREACH (tenure, &planner.tenures)
		TRY(plan_process(&planner, tenure));
	VEC_FOREACH (thread, &planner.threads)
		TRY(plan_thread(&planner, *thread));
	VEC_SORT(steps, compare_steps);
	return 0;
}
