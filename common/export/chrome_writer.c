#include "export/chrome_writer.h"

#include <inttypes.h>

#include "base/file.h"

/* Above any id of Linux's, with room for each CPU. */
#define FIRST_IDLE_ID 5000000
#define FIRST_UNKNOWN_ID 6000000

struct label {
	char text[320];
};

static uint64_t tid_of(const struct call_thread *thread)
{
	if (thread->tid > 0)
		return (uint64_t)thread->tid;
	return (thread->tid == TID_IDLE ? FIRST_IDLE_ID : FIRST_UNKNOWN_ID) +
	       (uint64_t)(thread->cpu - CPU_ANY);
}

static uint64_t pid_of(const struct call_thread *thread)
{
	if (thread->tid > 0)
		return (uint64_t)(thread->pid > 0 ? thread->pid : thread->tid);
	return thread->tid == TID_IDLE ? FIRST_IDLE_ID : FIRST_UNKNOWN_ID;
}

static void open_event(struct json_lines *out, const char *phase, const char *name,
		       const struct call_thread *thread)
{
	json_lines_open(out, NULL, '{');
	json_lines_text(out, "ph", phase);
	json_lines_text(out, "name", name);
	json_lines_count(out, "pid", true, pid_of(thread));
	json_lines_count(out, "tid", true, tid_of(thread));
}

static void close_event(struct json_lines *out)
{
	json_lines_close(out, '}');
	json_lines_end_line(out);
	out->needs_comma = true;
}

static const char *name_of(const struct stack_frame *frame, struct label *room)
{
	char *text = room->text;
	size_t size = sizeof(room->text);

	if (frame->kind == FRAME_GAP)
		snprintf(text, size, "gap: %s", gap_cause_name(frame->gap.cause));
	else if (frame->kind == FRAME_EXCEPTION && etm_exception_name(frame->exception))
		snprintf(text, size, "exception: %s", etm_exception_name(frame->exception));
	else if (frame->kind == FRAME_EXCEPTION)
		snprintf(text, size, "exception: %" PRIu32, frame->exception);
	else if (frame->routine.name)
		return frame->routine.name;
	else if (frame->routine.image)
		snprintf(text, size, "%.255s+0x%" PRIx64, path_last_part(frame->routine.image),
			 frame->routine.offset);
	else
		snprintf(text, size, "0x%" PRIx64, frame->routine.offset);
	return text;
}

static void put_position(struct chrome_writer *writer, const char *key, uint64_t value)
{
	if (writer->source->timed)
		json_lines_thousandths(&writer->out, key, value);
	else
		json_lines_count(&writer->out, key, true, value);
}

static void put_call(struct chrome_writer *writer, const struct held_call *call)
{
	static const char *const categories[] = {
		[FRAME_FUNCTION] = "call",
		[FRAME_EXCEPTION] = "exception",
		[FRAME_GAP] = "gap",
	};
	struct json_lines *out = &writer->out;
	struct label room;

	open_event(out, "X", name_of(&call->frame, &room), &call->thread);
	json_lines_text(out, "cat", categories[call->frame.kind]);
	put_position(writer, "ts", call->start);
	put_position(writer, "dur", call->end - call->start);
	if (call->frame.kind == FRAME_GAP && call->frame.gap.bytes) {
		json_lines_open(out, "args", '{');
		json_lines_count(out, "skipped_bytes", true, call->frame.gap.bytes);
		json_lines_close(out, '}');
	}
	close_event(out);
}

static struct map_key key_of(const struct call_thread *thread)
{
	return KEY(pid_of(thread), tid_of(thread));
}

static int note_thread(struct chrome_writer *writer, const struct call_thread *thread)
{
	struct map_slot *slot = map_insert(&writer->thread_index, key_of(thread));

	if (!slot)
		return -ENOMEM;
	if (!slot->number) {
		TRY(VEC_PUSH(&writer->threads, *thread));
		slot->number = writer->threads.count;
	}
	writer->threads.items[slot->number - 1] = *thread;
	return 0;
}

/* Of two events with one span, viewers take the first for the outer, so each waits for the next. */
int chrome_put(struct chrome_writer *writer, const struct traced_call *call)
{
	struct held_call next = { *call->thread, *call->frame, call->start, call->end };
	const struct held_call *held = &writer->held;

	TRY(note_thread(writer, call->thread));
	if (writer->holds && held->start == next.start && held->end == next.end &&
	    tid_of(&held->thread) == tid_of(&next.thread)) {
		put_call(writer, &next);
		return 0;
	}
	if (writer->holds)
		put_call(writer, held);
	writer->held = next;
	writer->holds = true;
	return 0;
}

static void put_name(struct json_lines *out, const char *kind, const struct call_thread *thread,
		     const char *name)
{
	open_event(out, "M", kind, thread);
	json_lines_open(out, "args", '{');
	json_lines_text(out, "name", name);
	json_lines_close(out, '}');
	close_event(out);
}

static const char *name_or_else(const struct call_thread *thread, const char *comm)
{
	if (thread->tid == TID_IDLE)
		return "idle";
	return comm && comm[0] ? comm : "unknown";
}

static int put_names(struct chrome_writer *writer, const char *label)
{
	SCOPED(map_clear) struct map named = { 0 };

	VEC_FOREACH (thread, &writer->threads) {
		struct map_slot *process = map_insert(&named, KEY(pid_of(thread), 0));
		const char *name = name_or_else(thread, thread->comm);

		if (!process)
			return -ENOMEM;
		if (!process->number++)
			put_name(&writer->out, "process_name", thread,
				 PATH("%s%s", name_or_else(thread, thread->process_comm), label));
		put_name(&writer->out, "thread_name", thread,
			 thread->tid > 0 || thread->cpu == CPU_ANY
				 ? name
				 : PATH("%s on CPU %d", name, thread->cpu));
	}
	return 0;
}

void chrome_begin(struct chrome_writer *writer)
{
	json_lines_open(&writer->out, NULL, '{');
	json_lines_open(&writer->out, "traceEvents", '[');
	json_lines_end_line(&writer->out);
}

static void put_metadata(struct chrome_writer *writer)
{
	struct json_lines *out = &writer->out;
	bool timed = writer->source->timed;

	json_lines_text(out, "displayTimeUnit", "ns");
	json_lines_open(out, "otherData", '{');
	json_lines_text(out, "axis", timed ? "time" : "instructions");
	json_lines_count(out, "origin_ns", timed, writer->source->origin);
	json_lines_count(out, "dropped_events", true, writer->dropped);
	json_lines_open(out, "notes", '[');
	VEC_FOREACH (note, writer->notes)
		json_lines_text(out, NULL, *note);
	json_lines_close(out, ']');
	json_lines_close(out, '}');
}

int chrome_end(struct chrome_writer *writer, const char *label)
{
	if (writer->holds)
		put_call(writer, &writer->held);
	TRY(put_names(writer, label));
	json_lines_close(&writer->out, ']');
	put_metadata(writer);
	json_lines_close(&writer->out, '}');
	json_lines_end_line(&writer->out);
	return 0;
}

void chrome_writer_clear(struct chrome_writer *writer)
{
	map_clear(&writer->thread_index);
	VEC_CLEAR(&writer->threads);
}
