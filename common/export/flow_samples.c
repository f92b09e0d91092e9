/* Flow from sampled branches: stacks of them, or SPE's single ones. */
#include "export/flow.h"
#include "export/formats.h"

static int add_edge(struct flow *flow, const struct sample *sample, uint64_t source,
		    uint64_t target, bool mispredicted)
{
	struct spot from;
	struct spot to;

	TRY(flow_locate(flow, sample, source, &from));
	TRY(flow_locate(flow, sample, target, &to));
	return flow_add_edge(&from, &to, mispredicted);
}

/* The source of an exception need not have run, and its target is none of the program's doing. */
static bool is_exception(const struct perf_branch_entry *entry)
{
	switch (entry->type) {
	case PERF_BR_SYSCALL:
	case PERF_BR_SYSRET:
	case PERF_BR_ERET:
	case PERF_BR_IRQ:
	case PERF_BR_SERROR:
	case PERF_BR_EXTEND_ABI:
		return true;
	default:
		return entry->abort ||
		       frame_at(entry->from).in_kernel != frame_at(entry->to).in_kernel;
	}
}

static bool is_ordinary(const struct perf_branch_entry *entry)
{
	return entry->from && entry->to && entry->spec != PERF_BR_SPEC_WRONG_PATH &&
	       !is_exception(entry);
}

static int take_entry(struct flow *flow, const struct sample *sample, size_t index)
{
	struct perf_branch_entry entry = branch_stack_entry(&sample->branches, index);
	struct spot first;

	if (!is_ordinary(&entry))
		return 0;
	TRY(add_edge(flow, sample, entry.from, entry.to, entry.mispred));
	if (index + 1 == sample->branches.count)
		return 0;

	struct perf_branch_entry older = branch_stack_entry(&sample->branches, index + 1);

	if (!older.to || older.spec == PERF_BR_SPEC_WRONG_PATH)
		return 0;
	TRY(flow_locate(flow, sample, older.to, &first));
	if (first.mapping != sample_mapping(flow->job->capture, sample, frame_at(entry.from)))
		return 0;
	return flow_add_run(&first, entry.from);
}

/* Some files name no kind at all, and so leave none out. */
static bool is_selective(uint64_t kinds)
{
	const uint64_t some = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |
			      PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_CALL |
			      PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_IND_JUMP |
			      PERF_SAMPLE_BRANCH_ABORT_TX;

	return kinds & PERF_SAMPLE_BRANCH_CALL_STACK ||
	       (kinds & some && !(kinds & PERF_SAMPLE_BRANCH_ANY));
}

static int take_stack(void *context, const struct sample *sample)
{
	struct flow *flow = context;
	const struct capture_event *event = &flow->job->capture->events.items[sample->event];

	if (sample->branches.count && is_selective(event->attr.perf.branch_sample_type))
		return FAIL(
			flow->job->error, -EINVAL,
			"these branch stacks hold only some kinds of branch, so what ran between "
			"two entries is unknown; record every kind");
	for (size_t i = 0; i < sample->branches.count; i++)
		TRY(take_entry(flow, sample, i));
	return 0;
}

int flow_read_stacks(struct flow *flow)
{
	return export_visit(flow->job, (struct export_pass){ take_stack, flow, false });
}

static int take_operation(void *context, const struct sample *sample)
{
	const struct spe_record *record = sample->spe;
	uint64_t events = record->fields[SPE_EVENT_BITS];
	uint64_t target = spe_address(record, SPE_TARGET);

	if (!spe_is_branch(spe_operation_of(record)) || !target || !sample->place.address ||
	    !(events & BIT(SPE_RETIRED)) || events & (BIT(SPE_NOT_TAKEN) | BIT(SPE_EXCEPTION)))
		return 0;
	return add_edge(context, sample, sample->place.address, target,
			events & BIT(SPE_MISPREDICTED));
}

int flow_read_spe(struct flow *flow)
{
	return export_visit(flow->job, (struct export_pass){ take_operation, flow, false });
}
