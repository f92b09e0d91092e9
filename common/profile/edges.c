#include "profile/edges.h"

static struct map_key key_of(const struct edge *edge)
{
	return KEY(hash_pair(edge->from, (uint64_t)edge->owner << 32 | edge->type), edge->to);
}

struct edge *edge_find(const struct edge_table *table, const struct edge *like)
{
	const struct map_slot *slot = map_find(&table->numbers, key_of(like));

	return slot ? &table->edges.items[slot->number] : NULL;
}

static int enter(struct edge_table *table, size_t number)
{
	struct map_slot *slot = map_insert(&table->numbers, key_of(&table->edges.items[number]));

	return slot ? (slot->number = number, 0) : -ENOMEM;
}

static int compare_hottest_first(const void *first, const void *second)
{
	const struct edge *a = first;
	const struct edge *b = second;

	if (a->counts.branches != b->counts.branches)
		return COMPARE(b->counts.branches, a->counts.branches);
	return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

static int drop_rarer_half(struct edge_table *table)
{
	size_t kept = table->edges.count / 2;

	VEC_SORT(&table->edges, compare_hottest_first);
	for (size_t i = kept; i < table->edges.count; i++)
		table->dropped += table->edges.items[i].counts.branches;
	table->edges.count = kept;
	map_clear(&table->numbers);
	for (size_t i = 0; i < kept; i++)
		TRY(enter(table, i));
	return 0;
}

int edge_add(struct edge_table *table, const struct edge *edge)
{
	const struct map_slot *slot = map_find(&table->numbers, key_of(edge));

	if (slot) {
		branch_counts_add(&table->edges.items[slot->number].counts, &edge->counts);
		return 0;
	}
	if (table->edges.count >= table->max_edges)
		TRY(drop_rarer_half(table));
	TRY(VEC_PUSH(&table->edges, *edge));
	return enter(table, table->edges.count - 1);
}

int edge_table_merge(struct edge_table *sum, const struct edge_table *more, const uint32_t *owners,
		     const uint32_t *regions)
{
	sum->dropped += more->dropped;
	for (size_t i = 0; i < BRANCH_TYPE_COUNT; i++)
		branch_counts_add(&sum->types[i], &more->types[i]);
	VEC_FOREACH (original, &more->edges) {
		struct edge edge = *original;

		edge.owner = owners[edge.owner];
		if (edge.from_region != NO_REGION)
			edge.from_region = regions[edge.from_region];
		if (edge.to_region != NO_REGION)
			edge.to_region = regions[edge.to_region];
		TRY(edge_add(sum, &edge));
	}
	return 0;
}

void edge_table_clear(struct edge_table *table)
{
	VEC_CLEAR(&table->edges);
	map_clear(&table->numbers);
}
