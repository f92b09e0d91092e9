/* The lines for instruction trace. */
#include "export/records.h"

static void put_range(struct record_writer *writer, const struct sample *sample,
		      const struct etm_range *range)
{
	struct json_lines *out = &writer->out;

	record_put_frame(writer, sample, frame_at(range->start), false);
	json_lines_hex(out, "end", !range->pathless, range->end);
	json_lines_count(out, "instructions", true, range->instructions);
	json_lines_text(out, "branch", etm_ending_name(range->ending));
	json_lines_boolean(out, "indirect", range->indirect);
	json_lines_boolean(out, "taken", range->taken);
}

static void put_exception(struct record_writer *writer, const struct sample *sample,
			  const struct etm_exception *exception)
{
	json_lines_text(&writer->out, "exception", etm_exception_name(exception->number));
	json_lines_count(&writer->out, "number", true, exception->number);
	if (exception->return_address)
		record_put_frame(writer, sample, frame_at(exception->return_address), false);
}

static void put_context(struct json_lines *out, const struct etm_context *context)
{
	json_lines_count(out, "el", true, context->exception_level);
	json_lines_count(out, "context_id", context->has_context_id, context->context_id);
	json_lines_count(out, "vmid", context->has_vmid, context->vmid);
}

static void put_gap(struct record_writer *writer, const struct sample *sample,
		    const struct etm_gap *gap)
{
	json_lines_text(&writer->out, "cause", gap_cause_name(gap->cause));
	json_lines_count(&writer->out, "skipped_bytes", true, gap->bytes);
	if (gap->address)
		record_put_frame(writer, sample, frame_at(gap->address), false);
}

static void put_event(struct record_writer *writer, const struct sample *sample,
		      const struct etm_event *event)
{
	static const char *const kinds[] = {
		[ETM_RANGE] = "range",
		[ETM_EXCEPTION] = "exception",
		[ETM_EXCEPTION_RETURN] = "exception_return",
		[ETM_CONTEXT] = "context",
		[ETM_TIMESTAMP] = "timestamp",
		[ETM_CYCLES] = "cycles",
		[ETM_TRACE_ON] = "trace_on",
		[ETM_GAP] = "gap",
	};

	json_lines_text(&writer->out, "kind", kinds[event->kind]);
	switch (event->kind) {
	case ETM_RANGE:
		put_range(writer, sample, &event->range);
		break;
	case ETM_EXCEPTION:
		put_exception(writer, sample, &event->exception);
		break;
	case ETM_CONTEXT:
		put_context(&writer->out, &event->context);
		break;
	case ETM_TIMESTAMP:
		json_lines_count(&writer->out, "ticks", true, event->ticks);
		break;
	case ETM_CYCLES:
		json_lines_count(&writer->out, "cycles", true, event->cycles);
		break;
	case ETM_GAP:
		put_gap(writer, sample, &event->gap);
		break;
	default:
		break;
	}
}

int records_put_trace(struct record_writer *writer, const struct sample *sample)
{
	for (size_t i = 0; i < sample->trace_count; i++) {
		record_begin(writer, sample);
		put_event(writer, sample, &sample->trace[i]);
		TRY(record_end(writer));
	}
	return 0;
}
