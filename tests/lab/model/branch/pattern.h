#pragma once

#include <linux/perf_event.h>

#define PATTERN_DEPTH 32

/* Gives an event's nth stack. The stack has room for PATTERN_DEPTH entries. */
void pattern_fill(struct perf_branch_stack *stack, u64 n);
