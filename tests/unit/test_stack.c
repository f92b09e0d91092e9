/* Function `a` is the 256 bytes at 0xa00, and so on to `f`. The clock counts instructions. */
#include <stdio.h>

#include "profile/stack.h"
#include "unit.h"

#define RANGE(at, count, how)                                                                      \
	{                                                                                          \
		ETM_RANGE, .range = {                                                              \
			(at),                                                                      \
			(at) + UINT64_C(4) * (count),                                              \
			count,                                                                     \
			4,                                                                         \
			how,                                                                       \
			.taken = (how) != ENDS_WITHOUT_BRANCH                                      \
		}                                                                                  \
	}
#define RUN(at, count) RANGE(at, count, ENDS_WITHOUT_BRANCH)
#define CALL(at, count) RANGE(at, count, ENDS_IN_CALL)
#define JUMP(at, count) RANGE(at, count, ENDS_IN_JUMP)
#define RET(at, count) RANGE(at, count, ENDS_IN_RETURN)
#define ERET(at, count) RANGE(at, count, ENDS_IN_EXCEPTION_RETURN)
#define EVENT(...) ((struct etm_event){ __VA_ARGS__ })
#define EXCEPTION(at) EVENT(ETM_EXCEPTION, .exception = { at, 14 })
#define GAP(why, at) EVENT(ETM_GAP, .gap = { .address = (at), .cause = (why) })
#define RETURNED EVENT(.kind = ETM_EXCEPTION_RETURN)
#define TRACE_ON EVENT(.kind = ETM_TRACE_ON)

/* `want` has each frame as it ends, like "b2-5". An exception is "!", and a gap "?". */
#define assert_frames(want, ...)                                                                   \
	do {                                                                                       \
		const struct etm_event events[] = { __VA_ARGS__ };                                 \
		assert_string_equal(replay(events, ARRAY_SIZE(events)).text, want);                \
	} while (0)

struct log {
	uint64_t now;
	size_t frames;
	char text[256];
};

static struct routine locate(void *context, uint64_t address)
{
	static const char *const names[] = { "a", "b", "c", "d", "e", "f" };
	uint64_t page = address >> 8;

	(void)context;
	if (page < 0xa || page > 0xf)
		return (struct routine){ .image = "stripped" };
	return (struct routine){ .name = names[page - 0xa], page << 8, (page + 1) << 8 };
}

static void pass(void *context, uint64_t instructions)
{
	((struct log *)context)->now += instructions;
}

static uint64_t now(void *context)
{
	return ((struct log *)context)->now;
}

static int leave(void *context, const struct stack_frame *frame)
{
	struct log *log = context;
	size_t used = strlen(log->text);
	const char *name = frame->kind == FRAME_GAP ? "?" : "!";

	if (frame->kind == FRAME_FUNCTION)
		name = frame->routine.name ? frame->routine.name : "_";
	snprintf(log->text + used, sizeof(log->text) - used, "%s%s%u-%u", used ? " " : "", name,
		 (unsigned)frame->since, (unsigned)log->now);
	log->frames++;
	return 0;
}

static struct log replay(const struct etm_event *events, size_t count)
{
	struct log log = { 0 };
	SCOPED(call_stack_clear)
	struct call_stack stack = { .listener = { locate, pass, now, leave, &log } };

	for (size_t i = 0; i < count; i++)
		assert_ok(call_stack_feed(&stack, &events[i]));
	assert_ok(call_stack_cut(&stack));
	return log;
}

TEST(calls_nest)
{
	assert_frames("c3-6 b2-7 a0-9", CALL(0xa00, 2), CALL(0xb00, 1), RET(0xc00, 3),
		      RET(0xb04, 1), JUMP(0xa08, 1), RUN(0xa00, 1));
}

TEST(a_tail_call_takes_its_callers_place)
{
	assert_frames("b1-3 c3-4 a0-5", CALL(0xa00, 1), JUMP(0xb00, 2), RET(0xc00, 1),
		      RUN(0xa04, 1));
	assert_frames("a0-2 b2-5", RUN(0xaf8, 5));
}

TEST(recursion_returns_one_level_at_a_time)
{
	assert_frames("a2-3 a1-4 a0-5", CALL(0xa00, 1), CALL(0xa00, 1), RET(0xa00, 1),
		      RET(0xa04, 1), RUN(0xa04, 1));
}

TEST(a_call_to_the_next_instruction_is_no_call)
{
	assert_frames("a0-2", CALL(0xa00, 1), RUN(0xa04, 1));
}

TEST(a_return_reveals_a_caller_that_was_there_from_the_start)
{
	assert_frames("c0-2 d3-4 b0-5 a0-6", RET(0xc10, 2), CALL(0xb10, 1), RET(0xd00, 1),
		      RET(0xb14, 1), RUN(0xa10, 1));
	assert_frames("f0-2 a0-3", ERET(0xf10, 2), RETURNED, RUN(0xa10, 1));
}

TEST(a_longjmp_ends_the_calls_that_it_skips)
{
	struct etm_event leap = JUMP(0xc00, 1);

	leap.range.indirect = true;
	assert_frames("c2-3 b1-3 a0-4", CALL(0xa00, 1), CALL(0xb00, 1), leap, RUN(0xa40, 1));
}

TEST(a_branch_within_a_recursive_function_is_no_return)
{
	assert_frames("_1-3 _0-4", CALL(0x110, 1), JUMP(0x100, 1), RET(0x114, 1), RUN(0x114, 1));
	/* As into a function's cold part and back. */
	assert_frames("a1-2 b2-3 a3-4 a0-5", CALL(0xa10, 1), JUMP(0xa00, 1), JUMP(0xb00, 1),
		      RET(0xa14, 1), RUN(0xa14, 1));
}

TEST(a_return_onto_another_stack_reveals_nothing)
{
	assert_frames("b1-2 a0-2 d2-3", CALL(0xa00, 1), RET(0xb00, 1), RUN(0xd40, 1));
}

TEST(code_without_names_still_has_calls)
{
	assert_frames("_2-4 _0-5", JUMP(0x100, 1), CALL(0x200, 1), JUMP(0x300, 1), RET(0x400, 1),
		      RUN(0x204, 1));
}

TEST(an_exception_return_ends_all_that_the_handler_began)
{
	assert_frames("f3-5 e2-5 !2-5 a0-6", RUN(0xa00, 2), EXCEPTION(0xa08), CALL(0xe00, 1),
		      ERET(0xf00, 2), RETURNED, RUN(0xa08, 1));
}

TEST(exceptions_nest)
{
	assert_frames("f2-3 !2-3 e1-4 !1-4 a0-5", RUN(0xa00, 1), EXCEPTION(0xa04), RUN(0xe00, 1),
		      EXCEPTION(0xe04), ERET(0xf00, 1), RETURNED, ERET(0xe04, 1), RETURNED,
		      RUN(0xa04, 1));
}

TEST(an_exception_can_come_between_a_branch_and_its_target)
{
	assert_frames("f1-2 !1-2 b1-3 a0-4", CALL(0xa00, 1), EXCEPTION(0xb00), ERET(0xf00, 1),
		      RET(0xb00, 1), RUN(0xa04, 1));
}

TEST(a_system_call_that_is_not_traced_keeps_the_stack)
{
	assert_frames("!2-2 b1-3 a0-4", CALL(0xa00, 1), RUN(0xb00, 1), EXCEPTION(0xb04), TRACE_ON,
		      RET(0xb04, 1), RUN(0xa04, 1));
	assert_frames("!2-2 b1-4 a0-4", CALL(0xa00, 1), RUN(0xb00, 1), EXCEPTION(0xb04), TRACE_ON,
		      RUN(0xb00, 2));
}

TEST(a_signal_handler_runs_above_what_it_interrupted)
{
	assert_frames("f1-2 !1-2 c2-3 f4-5 !4-5 d3-5 a0-6", RUN(0xa00, 1), EXCEPTION(0xa04),
		      ERET(0xf00, 1), RET(0xc00, 1), RUN(0xd00, 1), EXCEPTION(0xd04),
		      ERET(0xf00, 1), RUN(0xa04, 1));
}

TEST(a_thread_keeps_its_stack_only_if_it_goes_on_where_it_stopped)
{
	assert_frames("b1-3 a0-4", CALL(0xa00, 1), RUN(0xb00, 1), TRACE_ON, RET(0xb04, 1),
		      RUN(0xa04, 1));
	assert_frames("b1-2 a0-2 c2-3", CALL(0xa00, 1), RUN(0xb00, 1), TRACE_ON, RUN(0xc10, 1));
}

TEST(lost_trace_ends_every_frame)
{
	assert_frames("b1-2 a0-2 ?2-2 b2-3 a2-4", CALL(0xa00, 1), RUN(0xb00, 1),
		      GAP(GAP_OVERFLOW, 0), TRACE_ON, RET(0xb04, 1), RUN(0xa04, 1));
}

TEST(missing_code_can_call_back_and_return)
{
	assert_frames("c1-3 !3-3 ?1-3 _1-3 a0-4", CALL(0xa00, 1), GAP(GAP_MISSING_IMAGE, 0x100),
		      RET(0xc00, 2), GAP(GAP_MISSING_IMAGE, 0x140), EXCEPTION(0x180), TRACE_ON,
		      RUN(0xa04, 1));
}

TEST(depth_is_bounded_and_returns_still_match)
{
	const struct etm_event call = CALL(0xa00, 1), back = RET(0xa04, 1);
	const size_t depth = 3 * (size_t)STACK_MAX_CALLS;
	struct log log = { 0 };
	SCOPED(call_stack_clear)
	struct call_stack stack = { .listener = { locate, pass, now, leave, &log } };

	for (size_t i = 0; i < depth; i++)
		assert_ok(call_stack_feed(&stack, &call));
	assert_int_equal(stack.frames.count, STACK_MAX_CALLS);
	assert_ok(call_stack_feed(&stack, &(struct etm_event)RET(0xa00, 1)));
	for (size_t i = 0; i < depth; i++)
		assert_ok(call_stack_feed(&stack, &back));
	assert_int_equal(stack.frames.count, 1);
	assert_int_equal(log.frames, STACK_MAX_CALLS - 1);
}

static struct etm_event random_event(uint64_t *seed)
{
	uint64_t at = random_next(seed) % 16 * 0x100 + random_next(seed) % 4 * 4;
	uint8_t ending = (uint8_t)(random_next(seed) % (ENDS_IN_EXCEPTION_RETURN + 1));

	switch (random_next(seed) % 24) {
	case 0:
		return EXCEPTION(at);
	case 1:
		return EXCEPTION(0);
	case 2:
		return RETURNED;
	case 3:
		return TRACE_ON;
	case 4:
		return GAP((enum gap_cause)(random_next(seed) % GAP_CAUSE_COUNT), at);
	default:
		return (struct etm_event)RANGE(at, 1, ending);
	}
}

TEST(any_events_leave_frames_nested)
{
	uint64_t seed = 1;
	struct log log = { 0 };
	SCOPED(call_stack_clear)
	struct call_stack stack = { .listener = { locate, pass, now, leave, &log } };

	for (size_t i = 0; i < 200000; i++) {
		struct etm_event event = random_event(&seed);

		assert_ok(call_stack_feed(&stack, &event));
		for (size_t depth = 1; depth < stack.frames.count; depth++)
			assert_true(stack.frames.items[depth - 1].since <=
				    stack.frames.items[depth].since);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_nest),
		cmocka_unit_test(a_tail_call_takes_its_callers_place),
		cmocka_unit_test(recursion_returns_one_level_at_a_time),
		cmocka_unit_test(a_call_to_the_next_instruction_is_no_call),
		cmocka_unit_test(a_return_reveals_a_caller_that_was_there_from_the_start),
		cmocka_unit_test(a_longjmp_ends_the_calls_that_it_skips),
		cmocka_unit_test(a_branch_within_a_recursive_function_is_no_return),
		cmocka_unit_test(a_return_onto_another_stack_reveals_nothing),
		cmocka_unit_test(code_without_names_still_has_calls),
		cmocka_unit_test(an_exception_return_ends_all_that_the_handler_began),
		cmocka_unit_test(exceptions_nest),
		cmocka_unit_test(an_exception_can_come_between_a_branch_and_its_target),
		cmocka_unit_test(a_system_call_that_is_not_traced_keeps_the_stack),
		cmocka_unit_test(a_signal_handler_runs_above_what_it_interrupted),
		cmocka_unit_test(a_thread_keeps_its_stack_only_if_it_goes_on_where_it_stopped),
		cmocka_unit_test(lost_trace_ends_every_frame),
		cmocka_unit_test(missing_code_can_call_back_and_return),
		cmocka_unit_test(depth_is_bounded_and_returns_still_match),
		cmocka_unit_test(any_events_leave_frames_nested),
	};

	return cmocka_run_group_tests_name("stack", tests, NULL, NULL);
}
