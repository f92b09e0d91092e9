#include "capture/branch_stack.h"

#define EXTENDED(new_type) (PERF_BR_EXTEND_ABI + (new_type))

const char *branch_type_name(unsigned type)
{
	static const char *const names[BRANCH_TYPE_COUNT] = {
		[PERF_BR_UNKNOWN] = "unknown",
		[PERF_BR_COND] = "conditional",
		[PERF_BR_UNCOND] = "unconditional",
		[PERF_BR_IND] = "indirect",
		[PERF_BR_CALL] = "call",
		[PERF_BR_IND_CALL] = "indirect_call",
		[PERF_BR_RET] = "return",
		[PERF_BR_SYSCALL] = "syscall",
		[PERF_BR_SYSRET] = "syscall_return",
		[PERF_BR_COND_CALL] = "conditional_call",
		[PERF_BR_COND_RET] = "conditional_return",
		[PERF_BR_ERET] = "exception_return",
		[PERF_BR_IRQ] = "irq",
		[PERF_BR_SERROR] = "system_error",
		[PERF_BR_NO_TX] = "no_transaction",
		[EXTENDED(PERF_BR_NEW_FAULT_ALGN)] = "alignment_fault",
		[EXTENDED(PERF_BR_NEW_FAULT_DATA)] = "data_fault",
		[EXTENDED(PERF_BR_NEW_FAULT_INST)] = "instruction_fault",
		[EXTENDED(PERF_BR_ARM64_FIQ)] = "fiq",
		[EXTENDED(PERF_BR_ARM64_DEBUG_HALT)] = "debug_halt",
		[EXTENDED(PERF_BR_ARM64_DEBUG_EXIT)] = "debug_exit",
		[EXTENDED(PERF_BR_ARM64_DEBUG_INST)] = "debug_instruction",
		[EXTENDED(PERF_BR_ARM64_DEBUG_DATA)] = "debug_data",
		"new_type_8",
		"new_type_9",
		"new_type_10",
		"new_type_11",
		"new_type_12",
		"new_type_13",
		"new_type_14",
		"new_type_15",
	};

	return names[type];
}

const char *branch_speculation_name(const struct perf_branch_entry *entry)
{
	static const char *const names[] = {
		[PERF_BR_SPEC_WRONG_PATH] = "wrong_path",
		[PERF_BR_NON_SPEC_CORRECT_PATH] = "not_speculative",
		[PERF_BR_SPEC_CORRECT_PATH] = "correct_path",
	};

	return names[entry->spec];
}

const char *branch_privilege_name(const struct perf_branch_entry *entry)
{
	static const char *const names[] = {
		[PERF_BR_PRIV_USER] = "user",
		[PERF_BR_PRIV_KERNEL] = "kernel",
		[PERF_BR_PRIV_HV] = "hypervisor",
	};

	return entry->priv < ARRAY_SIZE(names) ? names[entry->priv] : NULL;
}

struct branch_stack branch_stack_take(struct cursor *in, const struct perf_event_attr *attr)
{
	struct branch_stack stack = { .count = cursor_u64(in) };

	/* When the PMU gave no stack at all, the kernel leaves out the index too. */
	if (stack.count == 0)
		return stack;
	stack.has_hw_index = attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX;
	if (stack.has_hw_index)
		stack.hw_index = cursor_u64(in);
	stack.entries = cursor_take_array(in, stack.count, sizeof(struct perf_branch_entry));
	if (attr->branch_sample_type & BRANCH_SAMPLE_COUNTERS)
		stack.counters = cursor_take_array(in, stack.count, 8);
	return stack;
}
