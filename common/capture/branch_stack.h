/* The last branches before a sample, newest first, as the kernel wrote them. */
#pragma once

#include "base/cursor.h"
#include "capture/perf_abi.h"

struct branch_stack {
	uint64_t count;
	const uint8_t *entries;	 /* maybe unaligned */
	const uint8_t *counters; /* a word for each entry; NULL if they were not asked for */
	bool has_hw_index;
	uint64_t hw_index;
};

/* The fields are the kernel's own: a private copy of their layout is how perf misread them. */
static inline struct perf_branch_entry branch_stack_entry(const struct branch_stack *stack,
							  size_t index)
{
	struct perf_branch_entry entry;

	memcpy(&entry, stack->entries + index * sizeof(entry), sizeof(entry));
	return entry;
}

static inline uint64_t branch_stack_counters(const struct branch_stack *stack, size_t index)
{
	return load_u64(stack->counters + 8 * index);
}

/* Some PMUs fill a stack up with these. One end alone is 0 where its privilege was excluded. */
static inline bool branch_is_empty(const struct perf_branch_entry *entry)
{
	return !entry->from && !entry->to;
}

/* `type` and `new_type` as one number, below BRANCH_TYPE_COUNT. */
#define BRANCH_TYPE_COUNT (PERF_BR_EXTEND_ABI + 16)

static inline unsigned branch_type_of(const struct perf_branch_entry *entry)
{
	return entry->type + (entry->type == PERF_BR_EXTEND_ABI ? entry->new_type : 0);
}

const char *branch_type_name(unsigned type);

/* NULL where the hardware did not tell. */
const char *branch_speculation_name(const struct perf_branch_entry *entry);
const char *branch_privilege_name(const struct perf_branch_entry *entry);

/* Reads the PERF_SAMPLE_BRANCH_STACK field of a sample. */
struct branch_stack branch_stack_take(struct cursor *in, const struct perf_event_attr *attr);
