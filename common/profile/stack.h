/*
 * Rebuilds one thread's call stack from its instruction trace. A branch's target is known only
 * from the event after it, so that is when the stack changes. Frames always nest.
 */
#pragma once

#include "base/vec.h"
#include "decode/etm/event.h"

/* Deeper calls count for the deepest frame. */
#define STACK_MAX_CALLS 1024

/* The code at an address. */
struct routine {
	const char *name;    /* NULL if unknown */
	uint64_t start, end; /* addresses; 0 without a name */
	const char *image;   /* NULL if unknown */
	uint64_t offset;     /* of the address in the image */
};

enum frame_kind {
	FRAME_FUNCTION,
	FRAME_EXCEPTION,
	FRAME_GAP,
};

struct stack_frame {
	enum frame_kind kind;
	union {
		struct routine routine;
		uint32_t exception;
		struct etm_gap gap;
	};
	uint64_t since;	     /* by the listener's clock */
	uint64_t resumes_at; /* while it waits for a call or an exception; else 0 */
	uint64_t hidden;     /* calls above it that did not fit */
	bool interrupted;    /* what is above it is not its callee */
};

struct stack_listener {
	struct routine (*locate)(void *context, uint64_t address);
	/* The top frame ran so much. With 0, the present event has only begun. */
	void (*pass)(void *context, uint64_t instructions);
	uint64_t (*now)(void *context);
	/* Innermost first. A caller that a return revealed is as old as its callee. */
	int (*leave)(void *context, const struct stack_frame *frame);
	void *context;
};

/* One that has only its listener is empty. */
struct call_stack {
	struct stack_listener listener;
	VEC(struct stack_frame) frames; /* outermost first */
	enum etm_ending pending;	/* the branch whose target comes next */
	bool indirect;			/* that branch, so it may be a longjmp */
	uint64_t next;			/* past the last instruction */
	bool paused;			/* what comes next need not follow from that */
	bool reveals;			/* the next outermost frame began at `revealed_since` */
	uint64_t revealed_since;
};

int call_stack_feed(struct call_stack *stack, const struct etm_event *event);

/* The thread was out of sight. Its stack holds if it goes on at a place that the stack explains. */
void call_stack_pause(struct call_stack *stack);

/* Ends every frame. */
int call_stack_cut(struct call_stack *stack);

void call_stack_clear(struct call_stack *stack);
