/* The cycle of branch stacks. branch_model.py says what a reader should find. */
#include <linux/module.h>

#include "pattern.h"

#define N_NEW_TYPES 8
#define N_KINDS (PERF_BR_EXTEND_ABI + N_NEW_TYPES)

/* These add up to 4 * N_KINDS, so each kind of branch comes with each value of spec. */
static const u8 depths[] = { PATTERN_DEPTH, 5, 0, 16, 1, PATTERN_DEPTH, 6 };

static unsigned long base = 0x400000;
module_param(base, ulong, 0644);

static struct perf_branch_entry entry(unsigned int i)
{
	unsigned int kind = i % N_KINDS;
	bool source = i % 11 != 10, target = i % 13 != 12;

	/* As with BRBE, the prediction goes with the source and the privilege with the target. */
	return (struct perf_branch_entry){
		.from = source ? base + 8 * i : 0,
		.to = target ? base + 8 * i + 4 : 0,
		.mispred = source && i % 3 == 0,
		.predicted = source && i % 3 != 0,
		.cycles = i == 1 ? U16_MAX : i,
		.type = min_t(unsigned int, kind, PERF_BR_EXTEND_ABI),
		.new_type = kind < PERF_BR_EXTEND_ABI ? 0 : kind - PERF_BR_EXTEND_ABI,
		.spec = i % 4,
		.priv = target ? i / 4 % 4 : 0,
	};
}

void pattern_fill(struct perf_branch_stack *stack, u64 n)
{
	unsigned int place = n % ARRAY_SIZE(depths), first = 0;

	for (unsigned int i = 0; i < place; i++)
		first += depths[i];
	stack->nr = depths[place];
	stack->hw_idx = place;
	for (unsigned int i = 0; i < stack->nr; i++)
		stack->entries[i] = entry(first + i);
}
