/* A sample with a branch stack counts as a sample, and each branch where it was and as an edge. */
#include "profile/counting.h"

static int count_edge(struct counting *counting, const struct sample *sample,
		      const struct perf_branch_entry *entry)
{
	struct edge_table *table = &counting->profile->edges;
	struct edge edge = {
		.from = entry->from,
		.to = entry->to,
		.owner = (uint32_t)counting->owner,
		.type = branch_type_of(entry),
		.counts = { 1, entry->mispred, entry->cycles != 0, entry->cycles },
	};
	struct edge *known = edge_find(table, &edge);

	branch_counts_add(&table->types[edge.type], &edge.counts);
	if (known) {
		branch_counts_add(&known->counts, &edge.counts);
		return 0;
	}
	edge.from_region = edge.to_region = NO_REGION;
	if (edge.from)
		TRY(counting_region(counting, sample, frame_at(edge.from), &edge.from_region));
	if (edge.to)
		TRY(counting_region(counting, sample, frame_at(edge.to), &edge.to_region));
	return edge_add(table, &edge);
}

int count_branches(void *context, const struct sample *sample)
{
	TRY(count_sample(context, sample));
	for (size_t i = 0; i < sample->branches.count; i++) {
		struct perf_branch_entry entry = branch_stack_entry(&sample->branches, i);
		uint64_t place = entry.from ? entry.from : entry.to;

		if (branch_is_empty(&entry))
			continue;
		TRY(counting_tally(context, sample, place, COUNT_BRANCHES));
		if (entry.mispred)
			TRY(counting_tally(context, sample, place, COUNT_MISPREDICTED));
		TRY(count_edge(context, sample, &entry));
	}
	return 0;
}
