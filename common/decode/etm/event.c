#include "decode/etm/event.h"

const char *gap_cause_name(enum gap_cause cause)
{
	static const char *const names[GAP_CAUSE_COUNT] = {
		[GAP_NO_SYNC] = "no_sync",
		[GAP_OVERFLOW] = "overflow",
		[GAP_TRUNCATED] = "truncated",
		[GAP_MISSING_IMAGE] = "missing_image",
		[GAP_NO_MAPPING] = "no_mapping",
		[GAP_DECODE_ERROR] = "decode_error",
		[GAP_UNKNOWN_TRACER] = "unknown_tracer",
	};

	return names[cause];
}

const char *etm_ending_name(enum etm_ending ending)
{
	static const char *const names[] = {
		[ENDS_IN_JUMP] = "jump",
		[ENDS_IN_CALL] = "call",
		[ENDS_IN_RETURN] = "return",
		[ENDS_IN_EXCEPTION_RETURN] = "exception_return",
	};

	return names[ending];
}

const char *etm_exception_name(uint32_t number)
{
	static const char *const names[] = {
		[0] = "reset",
		[1] = "debug_halt",
		[2] = "call",
		[3] = "trap",
		[4] = "system_error",
		[6] = "instruction_debug",
		[7] = "data_debug",
		[10] = "alignment_fault",
		[11] = "instruction_fault",
		[12] = "data_fault",
		[14] = "irq",
		[15] = "fiq",
	};

	return number < ARRAY_SIZE(names) ? names[number] : NULL;
}
