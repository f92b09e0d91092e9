#include "capture/perf_writer_file.h"

#include <limits.h>
#include <time.h>

#include "base/file.h"
#include "capture/aux_chunks.h"
#include "capture/etm_metadata.h"
#include "capture/perf_writer_features.h"

#define BLOCK_SIZE (64 * KIB)

void perf_file_clear(struct perf_file *file)
{
	VEC_FOREACH (written, &file->events)
		free(written->ids.items);
	VEC_CLEAR(&file->events);
	VEC_CLEAR(&file->trace_index);
	buffer_clear(&file->pending);
}

bool perf_file_check(struct perf_file *file, int result)
{
	if (result < 0 && !file->failure)
		file->failure = result;
	return !file->failure;
}

static void flush(struct perf_file *file)
{
	byte_buffer *pending = &file->pending;

	if (!file->failure)
		perf_file_check(file, file_write_at(file->fd, pending->items, pending->count,
						    file->size - pending->count));
	pending->count = 0;
}

void perf_file_put(struct perf_file *file, const void *data, size_t size)
{
	if (!size || file->failure ||
	    !perf_file_check(file, buffer_append(&file->pending, data, size)))
		return;
	file->size += size;
	if (file->pending.count >= BLOCK_SIZE)
		flush(file);
}

void perf_file_put_zeros(struct perf_file *file, size_t size)
{
	if (size && !file->failure &&
	    perf_file_check(file, buffer_append_zeros(&file->pending, size)))
		file->size += size;
}

void perf_file_patch(struct perf_file *file, uint64_t offset, const void *data, size_t size)
{
	flush(file);
	if (!file->failure)
		perf_file_check(file, file_write_at(file->fd, data, size, offset));
}

size_t perf_text_size(const char *text)
{
	return ROUND_UP(strnlen(text, PATH_MAX - 1) + 1, 8);
}

void perf_file_put_text(struct perf_file *file, const char *text)
{
	size_t length = strnlen(text, PATH_MAX - 1);

	perf_file_put(file, text, length);
	perf_file_put_zeros(file, perf_text_size(text) - length);
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(load_u64(a), load_u64(b));
}

int perf_file_add_event(struct perf_file *file, const struct capture_event *event,
			const struct map *known_ids, size_t index)
{
	TRY(VEC_PUSH(&file->events, (struct written_event){ .event = *event }));

	struct written_event *written = VEC_LAST(&file->events);
	struct perf_event_attr *attr = &written->event.attr.perf;

	attr->size = WRITTEN_ATTR_SIZE;
	if (file->clock.monotonic && file->clock.capture == file->clock.monotonic) {
		attr->use_clockid = 1;
		attr->clockid = CLOCK_MONOTONIC;
	}
	if (known_ids) {
		MAP_FOREACH (slot, known_ids)
			if (slot->number == index)
				TRY(VEC_PUSH(&written->ids, slot->key.a));
	}
	VEC_SORT(&written->ids, compare_ids);
	return written->ids.count ? 0 : VEC_PUSH(&written->ids, index + 1);
}

void perf_file_begin(struct perf_file *file)
{
	struct perf_file_header *header = &file->header;
	struct file_section ids = { .offset = sizeof(*header) };

	*header = (struct perf_file_header){
		.size = sizeof(*header),
		.attr_entry_size = WRITTEN_ATTR_SIZE + sizeof(ids),
	};
	memcpy(header->magic, PERF_FILE_MAGIC, sizeof(header->magic));
	perf_file_put_zeros(file, sizeof(*header));
	VEC_FOREACH (written, &file->events)
		perf_file_put(file, written->ids.items, 8 * written->ids.count);
	header->attrs.offset = file->size;
	VEC_FOREACH (written, &file->events) {
		ids.offset += ids.size;
		ids.size = 8 * written->ids.count;
		perf_file_put(file, &written->event.attr, WRITTEN_ATTR_SIZE);
		perf_file_put(file, &ids, sizeof(ids));
	}
	header->attrs.size = file->size - header->attrs.offset;
	header->data.offset = file->size;
}

static void put_header(struct perf_file *file, uint32_t type, uint16_t misc, size_t body_size)
{
	struct perf_event_header header = { type, misc, (uint16_t)(sizeof(header) + body_size) };

	perf_file_put(file, &header, sizeof(header));
}

static void put_tool_record(struct perf_file *file, enum tool_record type, const void *body,
			    size_t size)
{
	put_header(file, type, 0, size);
	perf_file_put(file, body, size);
}

static void put_time_conv(struct perf_file *file, const struct tick_conversion *ticks)
{
	struct time_conv_body conversion = {
		.shift = ticks->shift,
		.mult = ticks->mult,
		.zero = ticks->zero,
		.cycles = ticks->epoch,
		.mask = ticks->mask,
		.has_zero = ticks->mult != 0,
		/*
		 * perf would put trace older than the epoch a whole lap into the future, so it is
		 * asked to unwrap only a counter that has wrapped.
		 */
		.is_short = ticks->mask && ticks->epoch > ticks->mask,
	};

	put_tool_record(file, RECORD_TIME_CONV, &conversion, sizeof(conversion));
}

void perf_file_put_spe_info(struct perf_file *file, const struct tick_conversion *ticks)
{
	/* Version 1, the only one that every perf reads. */
	uint64_t info[] = { AUXTRACE_ARM_SPE, file->events.items[0].event.attr.perf.type, 0 };

	file->trace_kind = AUXTRACE_ARM_SPE;
	put_time_conv(file, ticks);
	put_tool_record(file, RECORD_AUXTRACE_INFO, info, sizeof(info));
}

/* The header has no place for a sink. perf 6.1 ignores this record, and later ones prefer it. */
static void put_hw_id(struct perf_file *file, const struct capture_cpu *cpu)
{
	uint64_t word = BIT(HW_ID_MINOR_SHIFT) | (uint64_t)cpu->tracer.sink_id << HW_ID_SINK_SHIFT |
			cpu->tracer.trace_id;
	struct perf_record record = { PERF_RECORD_AUX_OUTPUT_HW_ID, 0,
				      cursor_over(&word, sizeof(word)) };

	perf_file_put_sideband(file, &record, NULL,
			       (struct sample_id){ TID_UNKNOWN, TID_UNKNOWN, cpu->cpu, 0 });
}

void perf_file_put_etm_info(struct perf_file *file, const struct capture *capture, bool framed)
{
	SCOPED(buffer_clear) byte_buffer info = { 0 };
	uint32_t pmu_type = file->events.items[0].event.attr.perf.type;
	uint64_t kind = AUXTRACE_CS_ETM;

	file->trace_kind = AUXTRACE_CS_ETM;
	perf_file_check(file, buffer_append(&info, &kind, sizeof(kind)));
	perf_file_check(file, etm_metadata_write(capture, pmu_type, framed, &info));
	/* One record describes all the tracers, and its size is 16 bits. */
	if (info.count > UINT16_MAX - sizeof(struct perf_event_header))
		perf_file_check(file, -E2BIG);
	put_time_conv(file, &capture->ticks);
	put_tool_record(file, RECORD_AUXTRACE_INFO, info.items, info.count);
	VEC_FOREACH (cpu, &capture->cpus)
		if (framed && cpu->tracer.sink_id && cpu->tracer.trace_id)
			put_hw_id(file, cpu);
}

void perf_file_put_sideband(struct perf_file *file, const struct perf_record *record,
			    const char *text, struct sample_id id)
{
	const struct written_event *owner = &file->events.items[0];
	const struct perf_event_attr *attr = &owner->event.attr.perf;
	const uint64_t fields[][2] = {
		{ PERF_SAMPLE_TID, (uint64_t)(uint32_t)id.tid << 32 | (uint32_t)id.pid },
		{ PERF_SAMPLE_TIME, file->timeless ? 0 : id.time },
		{ PERF_SAMPLE_ID, owner->ids.items[0] },
		{ PERF_SAMPLE_STREAM_ID, owner->ids.items[0] },
		{ PERF_SAMPLE_CPU, (uint32_t)id.cpu },
		{ PERF_SAMPLE_IDENTIFIER, owner->ids.items[0] },
	};
	uint64_t words[ARRAY_SIZE(fields)];
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (attr->sample_id_all && attr->sample_type & fields[i][0])
			words[count++] = fields[i][1];
	put_header(file, record->type, record->misc,
		   record->body.left + (text ? perf_text_size(text) : 0) + 8 * count);
	perf_file_put(file, record->body.at, record->body.left);
	if (text)
		perf_file_put_text(file, text);
	perf_file_put(file, words, 8 * count);
}

static void put_extent(struct perf_file *file, const struct extent *bytes)
{
	uint8_t block[BLOCK_SIZE];

	for (uint64_t at = 0; at < bytes->size; at += BLOCK_SIZE) {
		size_t size = MIN_OF(bytes->size - at, BLOCK_SIZE);

		if (!perf_file_check(file, extent_read(bytes, at, block, size)))
			return;
		perf_file_put(file, block, size);
	}
}

static void put_payload(struct perf_file *file, const struct chunk *chunk)
{
	struct auxtrace_body body = { .size = ROUND_UP(chunk->bytes.size, 8),
				      .offset = chunk->position,
				      .index = chunk->stream,
				      .tid = chunk->tid,
				      .cpu = chunk->cpu };
	struct chunk_mark mark = { .padding = (uint8_t)(body.size - chunk->bytes.size),
				   .start = (uint8_t)chunk->start,
				   .flags = (uint16_t)chunk->flags,
				   .magic = CHUNK_MARK_MAGIC };
	struct file_section entry = { file->size, sizeof(struct perf_event_header) + sizeof(body) };

	/* Newer perf finds a CPU's CoreSight queue by the CPU's number. */
	if (file->trace_kind == AUXTRACE_CS_ETM && chunk->cpu != CPU_ANY)
		body.index = (uint32_t)chunk->cpu;
	body.reference = load_u64(&mark);
	perf_file_check(file, VEC_PUSH(&file->trace_index, entry));
	put_tool_record(file, RECORD_AUXTRACE, &body, sizeof(body));
	put_extent(file, &chunk->bytes);
	perf_file_put_zeros(file, mark.padding);
}

void perf_file_put_chunk(struct perf_file *file, const struct chunk *chunk)
{
	/* With OVERWRITE, the offset would stand for the chunk's end. */
	struct aux_body body = { chunk->position, chunk->bytes.size,
				 chunk->flags & ~(uint64_t)PERF_AUX_FLAG_OVERWRITE };
	struct perf_record notice = { PERF_RECORD_AUX, 0, cursor_over(&body, sizeof(body)) };

	if (body.flags || file->trace_kind == AUXTRACE_CS_ETM)
		perf_file_put_sideband(
			file, &notice, NULL,
			(struct sample_id){ TID_UNKNOWN, chunk->tid, chunk->cpu, chunk->time });
	if (chunk->bytes.size)
		put_payload(file, chunk);
}

int perf_file_finish(struct perf_file *file)
{
	/* An empty data section is the sign of a writer that was killed. */
	put_tool_record(file, RECORD_FINISHED_ROUND, NULL, 0);
	file->header.data.size = file->size - file->header.data.offset;
	perf_file_put_features(file);
	perf_file_patch(file, 0, &file->header, sizeof(file->header));
	return file->failure;
}
