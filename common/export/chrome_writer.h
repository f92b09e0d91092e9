/* Trace Event JSON: a complete event for each call, and then the names of threads and processes. */
#pragma once

#include "export/json_lines.h"
#include "profile/calls.h"

struct chrome_writer {
	struct json_lines out;
	const struct call_source *source;
	const text_list *notes;
	uint64_t dropped;

	struct map thread_index;
	VEC(struct call_thread) threads;
	struct held_call {
		struct call_thread thread;
		struct stack_frame frame;
		uint64_t start, end;
	} held;
	bool holds;
};

void chrome_begin(struct chrome_writer *writer);

/* A failure to write shows in `out`. */
int chrome_put(struct chrome_writer *writer, const struct traced_call *call);

/* `label` follows each process's name, since viewers hide the metadata. */
int chrome_end(struct chrome_writer *writer, const char *label);

void chrome_writer_clear(struct chrome_writer *writer);
