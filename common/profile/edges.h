/* Branches, counted by where they were and where they went. */
#pragma once

#include "capture/branch_stack.h"
#include "profile/sites.h"

struct branch_counts {
	uint64_t branches, mispredicted;
	uint64_t timed, cycles; /* branches that had a cycle count, and its sum */
};

struct edge {
	uint64_t from, to; /* one may be 0 */
	uint32_t owner, type;
	uint32_t from_region, to_region;
	struct branch_counts counts;
};

struct edge_table {
	size_t max_edges; /* past this, the rarer half is dropped */
	VEC(struct edge) edges;
	struct map numbers;
	uint64_t dropped;			       /* branches */
	struct branch_counts types[BRANCH_TYPE_COUNT]; /* with nothing dropped */
};

static inline void branch_counts_add(struct branch_counts *sum, const struct branch_counts *more)
{
	sum->branches += more->branches;
	sum->mispredicted += more->mispredicted;
	sum->timed += more->timed;
	sum->cycles += more->cycles;
}

/* The entry with the same ends, owner and type, or NULL. */
struct edge *edge_find(const struct edge_table *table, const struct edge *like);

/* Adds the edge's counts to the table's entry, which it makes if need be. */
int edge_add(struct edge_table *table, const struct edge *edge);

/* `owners` and `regions` turn the numbers in `more` into those in `sum`. */
int edge_table_merge(struct edge_table *sum, const struct edge_table *more, const uint32_t *owners,
		     const uint32_t *regions);
void edge_table_clear(struct edge_table *table);
