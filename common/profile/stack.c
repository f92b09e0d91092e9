#include "profile/stack.h"

/* Exceptions and gaps are still shown above the deepest call. */
#define MAX_FRAMES (STACK_MAX_CALLS + 16)

static struct stack_frame *top_of(const struct call_stack *stack)
{
	return stack->frames.count ? VEC_LAST(&stack->frames) : NULL;
}

static bool top_is(const struct call_stack *stack, enum frame_kind kind)
{
	return stack->frames.count && top_of(stack)->kind == kind;
}

static bool holds(const struct stack_frame *frame, uint64_t address)
{
	return frame && frame->kind == FRAME_FUNCTION && address >= frame->routine.start &&
	       address < frame->routine.end;
}

static bool is_missing_code(const struct stack_frame *frame)
{
	return frame && frame->kind == FRAME_GAP &&
	       (frame->gap.cause == GAP_MISSING_IMAGE || frame->gap.cause == GAP_NO_MAPPING);
}

static struct routine locate(const struct call_stack *stack, uint64_t address)
{
	return stack->listener.locate(stack->listener.context, address);
}

static void pass(const struct call_stack *stack, uint64_t instructions)
{
	stack->listener.pass(stack->listener.context, instructions);
}

static int unwind(struct call_stack *stack, size_t depth)
{
	while (stack->frames.count > depth) {
		TRY(stack->listener.leave(stack->listener.context, top_of(stack)));
		stack->frames.count--;
	}
	return 0;
}

int call_stack_cut(struct call_stack *stack)
{
	stack->pending = ENDS_WITHOUT_BRANCH;
	stack->reveals = false;
	return unwind(stack, 0);
}

static int push(struct call_stack *stack, struct stack_frame frame)
{
	if (stack->frames.count == MAX_FRAMES)
		TRY(call_stack_cut(stack));
	pass(stack, 0);
	frame.since = stack->reveals && frame.kind == FRAME_FUNCTION
			      ? stack->revealed_since
			      : stack->listener.now(stack->listener.context);
	stack->reveals = false;
	return VEC_PUSH(&stack->frames, frame);
}

static int enter(struct call_stack *stack, uint64_t to)
{
	if (stack->frames.count < STACK_MAX_CALLS)
		return push(stack,
			    (struct stack_frame){ FRAME_FUNCTION, .routine = locate(stack, to) });
	top_of(stack)->hidden++;
	return 0;
}

static int start_afresh(struct call_stack *stack, uint64_t to)
{
	TRY(call_stack_cut(stack));
	return enter(stack, to);
}

/* Whatever runs next has been waiting for all of the stack. */
static int leave_to_unseen_caller(struct call_stack *stack)
{
	if (stack->frames.count) {
		stack->reveals = true;
		stack->revealed_since = stack->frames.items[0].since;
	}
	return unwind(stack, 0);
}

static int go_on_in(struct call_stack *stack, size_t depth)
{
	pass(stack, 0);
	TRY(unwind(stack, depth));
	top_of(stack)->resumes_at = 0;
	top_of(stack)->interrupted = false;
	return 0;
}

/* The depth of the innermost frame that waits at `address`, or 0. */
static size_t find_waiting(const struct call_stack *stack, uint64_t address)
{
	size_t depth = address ? stack->frames.count : 0;

	while (depth && stack->frames.items[depth - 1].resumes_at != address)
		depth--;
	return depth;
}

/* The depth below which no branch can go: only an exception return does. */
static size_t find_floor(const struct call_stack *stack)
{
	size_t depth = stack->frames.count;

	for (; depth; depth--) {
		const struct stack_frame *frame = &stack->frames.items[depth - 1];

		if (frame->kind != FRAME_FUNCTION || frame->interrupted)
			break;
	}
	return depth;
}

/* Where a longjmp or a thrown exception lands: the depth of a caller that holds `to`, or 0. */
static size_t find_landing(const struct call_stack *stack, uint64_t to)
{
	size_t floor = find_floor(stack);

	for (size_t depth = stack->frames.count; depth > floor + 1; depth--) {
		const struct stack_frame *caller = &stack->frames.items[depth - 2];

		if (caller->resumes_at == to || (holds(caller, to) && to != caller->routine.start))
			return depth - 1;
	}
	return 0;
}

/* Into another function it is a tail call, whose callee takes the caller's place. */
static int jump(struct call_stack *stack, uint64_t to)
{
	const struct stack_frame *top = top_of(stack);

	if (top->hidden || holds(top, to))
		return 0;
	if (top->kind != FRAME_FUNCTION)
		return enter(stack, to);

	struct routine routine = locate(stack, to);

	/* In recursion, a branch around the call also goes to where the caller waits. */
	if (!routine.name && !top->routine.name && routine.image == top->routine.image)
		return 0;

	size_t landing = stack->indirect && to != routine.start ? find_landing(stack, to) : 0;

	if (landing)
		return go_on_in(stack, landing);
	TRY(unwind(stack, stack->frames.count - 1));
	return push(stack, (struct stack_frame){ FRAME_FUNCTION, .routine = routine });
}

/* A call to the next instruction only reads the PC, and a handler may not be traced. */
static int call(struct call_stack *stack, uint64_t to)
{
	size_t depth = stack->frames.count;
	const struct stack_frame *top = top_of(stack);

	if (top->kind == FRAME_EXCEPTION && depth > 1 && top[-1].resumes_at == to)
		return go_on_in(stack, depth - 1);
	return top->resumes_at == to && holds(top, to) ? go_on_in(stack, depth) : enter(stack, to);
}

static int return_to(struct call_stack *stack, uint64_t to)
{
	if (top_of(stack)->hidden) {
		top_of(stack)->hidden--;
		return top_of(stack)->hidden ? 0 : go_on_in(stack, stack->frames.count);
	}

	size_t landing = find_landing(stack, to);

	if (landing)
		return go_on_in(stack, landing);
	/* With callers in sight and none of them the target, the thread has changed stacks. */
	TRY(stack->frames.count == 1 ? leave_to_unseen_caller(stack)
				     : unwind(stack, find_floor(stack)));
	return enter(stack, to);
}

/* The kernel may restart an instruction, skip one, or run a signal's handler first. */
static int come_back(struct call_stack *stack, uint64_t to)
{
	size_t waiting = find_waiting(stack, to);
	const struct stack_frame *top = top_of(stack);

	if (waiting)
		return go_on_in(stack, waiting);
	if (holds(top, to) || top->hidden || top->resumes_at == to + A64_INSTRUCTION_SIZE)
		return go_on_in(stack, stack->frames.count);
	return enter(stack, to);
}

/* After a pause or a gap, the address is the only evidence that the stack still holds. */
static int resume(struct call_stack *stack, enum etm_ending branch, uint64_t to)
{
	size_t waiting = find_waiting(stack, to);

	if (top_is(stack, FRAME_FUNCTION) && branch == ENDS_WITHOUT_BRANCH && to == stack->next)
		return jump(stack, to);
	if (waiting)
		return go_on_in(stack, waiting);
	if (top_is(stack, FRAME_EXCEPTION) && stack->frames.count > 1) {
		pass(stack, 0);
		TRY(unwind(stack, stack->frames.count - 1));
		branch = ENDS_IN_EXCEPTION_RETURN;
	}
	if (branch != ENDS_IN_CALL && branch != ENDS_IN_RETURN && holds(top_of(stack), to))
		return go_on_in(stack, stack->frames.count);
	/* Code that is out of sight can call back, and a signal can come meanwhile. */
	if ((is_missing_code(top_of(stack)) || branch == ENDS_IN_CALL ||
	     branch == ENDS_IN_EXCEPTION_RETURN) &&
	    to == locate(stack, to).start)
		return enter(stack, to);
	if (top_is(stack, FRAME_GAP))
		pass(stack, 0);
	return start_afresh(stack, to);
}

/* Settles what is pending, now that the thread is known to be at `to`. */
static int arrive(struct call_stack *stack, uint64_t to)
{
	const struct stack_frame *top = top_of(stack);
	enum etm_ending branch = stack->pending;
	bool paused = stack->paused;

	stack->pending = ENDS_WITHOUT_BRANCH;
	stack->paused = false;
	if (!stack->frames.count)
		return paused ? start_afresh(stack, to) : enter(stack, to);
	if (paused || (top->kind == FRAME_GAP && !top->hidden))
		return resume(stack, branch, to);
	switch (branch) {
	case ENDS_IN_CALL:
		return call(stack, to);
	case ENDS_IN_RETURN:
		return return_to(stack, to);
	case ENDS_IN_EXCEPTION_RETURN:
		return come_back(stack, to);
	default:
		return jump(stack, to);
	}
}

/* ETMv4 tells of one return twice: in the range, and as an event. */
static int leave_exception(struct call_stack *stack)
{
	size_t depth = stack->frames.count;

	if (stack->pending == ENDS_IN_EXCEPTION_RETURN)
		return 0;
	stack->pending = ENDS_IN_EXCEPTION_RETURN;
	while (depth && stack->frames.items[depth - 1].kind != FRAME_EXCEPTION)
		depth--;
	if (depth > 1)
		return unwind(stack, depth - 1);
	return top_is(stack, FRAME_GAP) && !depth ? 0 : leave_to_unseen_caller(stack);
}

/* Code can run off the end of one function into the next. */
static int run_through(struct call_stack *stack, const struct etm_range *range)
{
	uint64_t at = range->start;
	uint64_t left = range->instructions;

	while (etm_range_is_regular(range) && holds(top_of(stack), at) && !top_of(stack)->hidden) {
		uint64_t inside = (top_of(stack)->routine.end - at - 1) / A64_INSTRUCTION_SIZE + 1;

		if (inside >= left)
			break;
		pass(stack, inside);
		left -= inside;
		at += inside * A64_INSTRUCTION_SIZE;
		TRY(jump(stack, at));
	}
	pass(stack, left);
	return 0;
}

static int take_range(struct call_stack *stack, const struct etm_range *range)
{
	TRY(arrive(stack, range->start));
	stack->indirect = false;
	TRY(run_through(stack, range));
	stack->next = range->end;
	stack->paused = range->pathless;
	if (!range->taken)
		return 0;
	if (range->ending == ENDS_IN_EXCEPTION_RETURN)
		return leave_exception(stack);
	if (range->ending == ENDS_IN_CALL && !top_of(stack)->hidden)
		top_of(stack)->resumes_at = range->end;
	stack->pending = range->ending;
	stack->indirect = range->indirect;
	return 0;
}

/* Whether the thread is in missing code, where an address says nothing of the stack. */
static bool stays_in_missing_code(const struct call_stack *stack, size_t *ret_depth)
{
	size_t depth = stack->frames.count;
	bool returned =
		top_is(stack, FRAME_EXCEPTION) ? stack->paused : stack->pending == ENDS_IN_RETURN;

	if (depth && returned)
		depth--;
	*ret_depth = depth;
	return depth && is_missing_code(&stack->frames.items[depth - 1]);
}

static int take_exception(struct call_stack *stack, const struct etm_exception *exception)
{
	size_t depth;

	if (stays_in_missing_code(stack, &depth))
		TRY(go_on_in(stack, depth));
	else if (exception->return_address)
		TRY(arrive(stack, exception->return_address));
	else if (top_is(stack, FRAME_GAP))
		TRY(call_stack_cut(stack));
	if (stack->frames.count) {
		top_of(stack)->resumes_at = exception->return_address;
		top_of(stack)->interrupted = true;
	}
	TRY(push(stack, (struct stack_frame){ FRAME_EXCEPTION, .exception = exception->number }));
	stack->pending = ENDS_IN_CALL;
	stack->paused = false;
	return 0;
}

/* Missing code returns to its caller in the end. Lost trace may hold any calls and returns. */
static int take_gap(struct call_stack *stack, const struct etm_gap *gap)
{
	struct stack_frame frame = { FRAME_GAP, .gap = *gap };
	size_t depth;

	if (!is_missing_code(&frame))
		TRY(call_stack_cut(stack));
	else if (stays_in_missing_code(stack, &depth))
		TRY(go_on_in(stack, depth));
	else
		TRY(arrive(stack, gap->address));
	stack->pending = ENDS_WITHOUT_BRANCH;
	return top_is(stack, FRAME_GAP) ? 0 : push(stack, frame);
}

void call_stack_pause(struct call_stack *stack)
{
	stack->paused = true;
}

int call_stack_feed(struct call_stack *stack, const struct etm_event *event)
{
	switch (event->kind) {
	case ETM_RANGE:
		return take_range(stack, &event->range);
	case ETM_EXCEPTION:
		return take_exception(stack, &event->exception);
	case ETM_EXCEPTION_RETURN:
		return leave_exception(stack);
	case ETM_GAP:
		return take_gap(stack, &event->gap);
	case ETM_TRACE_ON:
		call_stack_pause(stack);
		return 0;
	default:
		return 0;
	}
}

void call_stack_clear(struct call_stack *stack)
{
	VEC_CLEAR(&stack->frames);
}
