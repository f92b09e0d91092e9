/* One JSON line for each decoded record, in order of time. */
#include "export/records.h"

#include "base/clock.h"

static void put_times(struct json_lines *out, const struct clock_pair *clock, uint64_t time)
{
	uint64_t realtime = clock_pair_realtime(clock, time);

	json_lines_text(out, "time", realtime ? time_format(realtime).text : NULL);
	json_lines_count(out, "time_ns", time, time);
	json_lines_count(out, "monotonic_ns", time && clock->monotonic,
			 clock->monotonic + (time - clock->capture));
}

static void put_thread(struct json_lines *out, const struct sample *sample)
{
	static const char *const attributions[ATTRIBUTION_COUNT] = {
		[BY_CONTEXT] = "context",
		[BY_SWITCH] = "switch",
		[BY_RING] = "ring",
		[BY_SAMPLE] = "sample",
	};

	json_lines_count(out, "cpu", sample->cpu >= 0, (uint64_t)sample->cpu);
	json_lines_count(out, "pid", sample->pid >= 0, (uint64_t)sample->pid);
	json_lines_count(out, "tid", sample->tid >= 0, (uint64_t)sample->tid);
	json_lines_text(out, "comm", sample->task.comm);
	json_lines_text(out, "attribution",
			sample->tid >= 0 ? attributions[sample->attribution] : NULL);
}

void record_put_frame(struct record_writer *writer, const struct sample *sample, struct frame frame,
		      bool is_caller)
{
	struct json_lines *out = &writer->out;
	/* A call can be the last instruction of its function. */
	struct frame inside = { frame.address - is_caller, frame.in_kernel };
	const struct mapping *mapping = sample_mapping(writer->job->capture, sample, inside);
	struct location location = { inside.address, mapping, sample->pid };

	json_lines_hex(out, "pc", true, frame.address);
	json_lines_boolean(out, "kernel", frame.in_kernel);
	json_lines_text(out, "image", mapping ? image_name(mapping->image) : NULL);
	if (!is_caller)
		json_lines_hex(out, "offset", mapping, mapping_offset(mapping, frame.address));
	json_lines_text(out, "function", symbolizer_find(writer->job->symbolizer, &location).name);
}

static void put_operation(struct json_lines *out, struct spe_operation operation)
{
	unsigned vector_bits = spe_vector_bits(operation);

	if (!operation.header) {
		json_lines_null(out, "operation");
		return;
	}
	json_lines_open(out, "operation", '{');
	json_lines_text(out, "class", spe_class_name(operation));
	json_lines_text(out, "subclass", spe_subclass_name(operation));
	json_lines_count(out, "header", true, operation.header);
	json_lines_count(out, "payload", true, operation.payload);
	json_lines_open(out, "traits", '[');
	for (enum spe_trait trait = 0; trait < SPE_TRAIT_COUNT; trait++)
		if (spe_operation_is(operation, trait))
			json_lines_text(out, NULL, spe_trait_name(trait));
	json_lines_close(out, ']');
	json_lines_count(out, "vector_bits", vector_bits, vector_bits);
	json_lines_close(out, '}');
}

static void put_event_names(struct json_lines *out, const struct spe_record *record)
{
	if (!spe_has(record, SPE_EVENT_BITS)) {
		json_lines_null(out, "events");
		return;
	}
	json_lines_open(out, "events", '[');
	for (uint64_t bits = record->fields[SPE_EVENT_BITS]; bits; bits &= bits - 1) {
		const char *name = spe_event_name((unsigned)__builtin_ctzll(bits));

		if (name)
			json_lines_text(out, NULL, name);
	}
	json_lines_close(out, ']');
}

static void put_field(struct json_lines *out, const char *key, const struct spe_record *record,
		      enum spe_field field)
{
	json_lines_count(out, key, spe_has(record, field), record->fields[field]);
}

static void put_address(struct json_lines *out, const char *key, const struct spe_record *record,
			enum spe_field field)
{
	json_lines_hex(out, key, spe_has(record, field), spe_address(record, field));
}

static void put_spe(struct json_lines *out, const struct sample *sample)
{
	const struct spe_record *record = sample->spe;

	put_field(out, "ticks", record, SPE_TICKS);
	json_lines_count(out, "el", true, spe_exception_level(record, SPE_PC));
	put_operation(out, spe_operation_of(record));
	put_event_names(out, record);
	json_lines_hex(out, "event_bits", spe_has(record, SPE_EVENT_BITS),
		       record->fields[SPE_EVENT_BITS]);
	put_field(out, "latency_cycles", record, SPE_TOTAL_LATENCY);
	put_field(out, "issue_latency_cycles", record, SPE_ISSUE_LATENCY);
	put_field(out, "translation_latency_cycles", record, SPE_TRANSLATION_LATENCY);
	put_address(out, "data_address", record, SPE_VIRTUAL_ADDRESS);
	json_lines_hex(out, "physical_address", spe_has(record, SPE_PHYSICAL_ADDRESS),
		       spe_physical_address(record));
	put_address(out, "target", record, SPE_TARGET);
	put_address(out, "previous_target", record, SPE_PREVIOUS_TARGET);
	json_lines_text(out, "data_source", data_source_name(sample->data_source));
	put_field(out, "data_source_code", record, SPE_SOURCE_CODE);
}

static void put_ordinary_sample(struct record_writer *writer, const struct sample *sample)
{
	const struct capture_event *event = &writer->job->capture->events.items[sample->event];
	struct json_lines *out = &writer->out;

	json_lines_text(out, "event", event->name);
	json_lines_count(out, "period", true, sample->period);
	if (!(event->attr.perf.sample_type & PERF_SAMPLE_CALLCHAIN)) {
		json_lines_null(out, "callers");
		return;
	}
	json_lines_open(out, "callers", '[');
	for (size_t i = 0; i < sample->caller_count; i++) {
		json_lines_open(out, NULL, '{');
		record_put_frame(writer, sample, sample->callers[i], true);
		json_lines_close(out, '}');
	}
	json_lines_close(out, ']');
}

void record_begin(struct record_writer *writer, const struct sample *sample)
{
	json_lines_open(&writer->out, NULL, '{');
	put_times(&writer->out, &writer->job->capture->clock, sample->time);
	put_thread(&writer->out, sample);
}

int record_end(struct record_writer *writer)
{
	json_lines_close(&writer->out, '}');
	json_lines_end_line(&writer->out);
	return export_check_write(writer->job, writer->out.failure);
}

static int put_record(void *context, const struct sample *sample)
{
	struct record_writer *writer = context;

	if (sample->trace)
		return records_put_trace(writer, sample);
	record_begin(writer, sample);
	record_put_frame(writer, sample, sample->place, false);
	if (sample->spe)
		put_spe(&writer->out, sample);
	else
		put_ordinary_sample(writer, sample);
	if (writer->job->capture->source == SOURCE_BRANCH)
		record_put_branches(writer, sample);
	return record_end(writer);
}

int export_records(const struct export_job *job)
{
	struct record_writer writer = { .job = job, .out.fd = job->fd };

	TRY(export_visit(job, (struct export_pass){ put_record, &writer, true }));
	return export_check_write(job, json_lines_flush(&writer.out));
}
