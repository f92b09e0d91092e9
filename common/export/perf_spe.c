#include "export/perf_spe.h"

#include "decode/spe/packet.h"

#define PAYLOAD_SIZE (256 * KIB)
#define MAX_HELD_SIZE (32 * MIB) /* in all queues together */

/*
 * A context packet with an index that no hardware uses. perf takes a record's last context packet
 * for its thread, whatever the index. We pass over this one, and so still know how we found it.
 */
#define THREAD_NOTE_HEADER 0x67
#define LAST_CONTEXT_REGISTER 1

/* What perf decodes in sequence: a CPU's ring, or one thread's share of a ring with no CPU. */
struct queue {
	struct chunk chunk;
	byte_buffer held;
	bool has_had_thread;
};

struct trace_writer {
	struct perf_export *export;
	VEC(struct queue) queues;
	struct map queue_index; /* (stream, tid) -> index + 1 */
	size_t held_size;
};

static void writer_clear(struct trace_writer *writer)
{
	VEC_FOREACH (queue, &writer->queues)
		buffer_clear(&queue->held);
	free(writer->queues.items);
	map_clear(&writer->queue_index);
}

static int add_event(struct perf_export *export)
{
	const struct capture_event *recorded = capture_main_event(export->job->capture);
	/* For a raw buffer. Any type beyond the fixed ones can be a PMU's. */
	struct capture_event event = { .attr.perf = { .type = PERF_TYPE_MAX, .sample_period = 1 },
				       .name = "arm_spe_0//" };
	struct perf_event_attr *attr = &event.attr.perf;

	if (recorded)
		event = *recorded;
	/*
	 * TIME even if the trace has none: without it perf ignores context packets, and adds an
	 * empty sample to each queue. `perf mem report` looks for DATA_SRC.
	 */
	attr->sample_type = SIDEBAND_SAMPLE_TYPE | PERF_SAMPLE_IP | PERF_SAMPLE_IDENTIFIER |
			    PERF_SAMPLE_DATA_SRC;
	if (export->has_physical_addresses)
		attr->sample_type |= PERF_SAMPLE_PHYS_ADDR;
	attr->sample_id_all = 1;
	return perf_file_add_event(&export->file, &event, NULL, 0);
}

static struct queue *queue_of(struct trace_writer *writer, const struct sample *sample)
{
	int32_t tid = sample->cpu == CPU_ANY ? sample->tid : sample->chunk->tid;
	struct map_slot *slot = map_insert(&writer->queue_index, KEY(sample->chunk->stream, tid));

	if (slot && !slot->number) {
		struct chunk first = { .stream = (uint32_t)writer->queues.count,
				       .cpu = sample->cpu,
				       .tid = tid };

		if (VEC_PUSH(&writer->queues, (struct queue){ .chunk = first }) < 0)
			return NULL;
		slot->number = writer->queues.count;
	}
	return slot ? &writer->queues.items[slot->number - 1] : NULL;
}

static void flush_queue(struct trace_writer *writer, struct queue *queue)
{
	queue->chunk.bytes =
		(struct extent){ .memory = queue->held.items, .size = queue->held.count };
	perf_file_put_chunk(&writer->export->file, &queue->chunk);
	queue->chunk.position += ROUND_UP(queue->held.count, 8);
	writer->held_size -= queue->held.count;
	buffer_clear(&queue->held);
}

static void flush_queues(struct trace_writer *writer)
{
	VEC_FOREACH (queue, &writer->queues)
		flush_queue(writer, queue);
}

/* perf fails on a context packet in a queue that has no CPU. */
static bool keeps_context(const struct sample *sample, const struct spe_packet *packet)
{
	return sample->attribution == BY_CONTEXT && sample->cpu != CPU_ANY &&
	       packet->index <= LAST_CONTEXT_REGISTER;
}

/* Without a packet, perf would stay with the previous thread, or guess from switch records. */
static size_t note_thread(struct queue *queue, const struct sample *sample, int64_t last_context,
			  uint8_t *to)
{
	queue->has_had_thread |= sample->tid != TID_UNKNOWN || last_context >= 0;
	if (sample->cpu == CPU_ANY || !queue->has_had_thread ||
	    last_context == (uint32_t)sample->tid)
		return 0;
	to[0] = THREAD_NOTE_HEADER;
	memcpy(to + 1, &sample->tid, sizeof(sample->tid));
	return 1 + sizeof(sample->tid);
}

/* Returns the size of the copy, which is at most one context packet larger. */
static size_t copy_record(struct queue *queue, const struct sample *sample, uint8_t *to)
{
	uint64_t position = sample->chunk->position + sample->chunk_offset;
	int64_t last_context = -1;
	size_t size = 0;

	for (size_t at = 0, length = 1; length; at += length) {
		struct spe_packet packet = { 0 };

		length = spe_packet_parse(sample->raw + at, sample->raw_size - at, position + at,
					  &packet);
		/* An alignment packet would have another length in its new place. */
		if (packet.kind == SPE_ALIGNMENT ||
		    (packet.kind == SPE_CONTEXT && !keeps_context(sample, &packet)))
			continue;
		if (packet.kind == SPE_CONTEXT)
			last_context = (int64_t)packet.payload;
		if (length && at + length == sample->raw_size)
			size += note_thread(queue, sample, last_context, to + size);
		memcpy(to + size, sample->raw + at, length);
		size += length;
	}
	return size;
}

static int put_record(void *context, const struct sample *sample)
{
	struct trace_writer *writer = context;
	struct queue *queue = queue_of(writer, sample);

	if (!queue)
		return -ENOMEM;
	TRY(VEC_RESERVE(&queue->held, sample->raw_size + 1 + sizeof(sample->tid)));

	size_t size = copy_record(queue, sample, queue->held.items + queue->held.count);

	queue->held.count += size;
	writer->held_size += size;
	if (queue->held.count >= PAYLOAD_SIZE)
		flush_queue(writer, queue);
	if (writer->held_size >= MAX_HELD_SIZE)
		flush_queues(writer);
	return perf_export_status(writer->export);
}

int perf_export_put_spe(struct perf_export *export)
{
	SCOPED(writer_clear) struct trace_writer writer = { .export = export };
	const struct tick_conversion no_conversion = { 0 };

	TRY(add_event(export));
	perf_file_begin(&export->file);
	perf_file_put_spe_info(&export->file, export->file.timeless ? &no_conversion
								    : &export->job->capture->ticks);
	perf_file_put_timeline(&export->file);
	TRY(export_visit(export->job, (struct export_pass){ put_record, &writer, false }));
	flush_queues(&writer);
	return 0;
}
