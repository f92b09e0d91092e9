#include "capture/aux_chunks.h"

#include "base/cpulist.h"

#define TAIL_SIZE 256
#define SEARCH_BLOCK (64 * KIB)

static void take_mark(struct aux_chunks *chunks, const struct auxtrace_body *body)
{
	struct chunk *chunk = VEC_LAST(&chunks->payloads);
	struct chunk_mark mark;

	memcpy(&mark, &body->reference, sizeof(mark));
	if (mark.magic != CHUNK_MARK_MAGIC || mark.start > CHUNK_ANYWHERE ||
	    mark.padding >= body->size)
		return;
	chunks->marked = true;
	chunk->bytes = extent_part(&chunk->bytes, 0, body->size - mark.padding);
	chunk->start = (enum chunk_start)mark.start;
	chunk->flags = mark.flags;
}

int aux_chunks_add_payload(struct aux_chunks *chunks, const struct auxtrace_body *body,
			   struct extent payload)
{
	if (payload.size == 0)
		return 0;

	int32_t cpu = body->cpu >= 0 && body->cpu < MAX_CPUS ? body->cpu : CPU_ANY;
	struct map_slot *stream = map_insert(&chunks->streams, KEY(body->index, cpu));

	if (!stream)
		return -ENOMEM;
	if (!stream->number)
		stream->number = chunks->streams.count;
	TRY(VEC_PUSH(&chunks->payloads, (struct chunk){ .bytes = payload,
							.stream = (uint32_t)stream->number - 1,
							.cpu = cpu,
							.tid = body->tid,
							.position = body->offset }));
	take_mark(chunks, body);
	return 0;
}

static int keep_notice(struct aux_chunks *chunks, const struct aux_body *body,
		       const struct sample_id *id)
{
	struct aux_notice notice = { *id, body->offset, body->offset, body->flags };

	/* In overwrite mode the offset is the new head. */
	if (body->flags & PERF_AUX_FLAG_OVERWRITE)
		notice.start -= MIN_OF(body->size, body->offset);
	else
		notice.end += MIN_OF(body->size, ~body->offset);
	return body->size ? VEC_PUSH(&chunks->notices, notice) : 0;
}

int aux_chunks_add_notice(struct aux_chunks *chunks, const struct aux_body *body,
			  const struct sample_id *id, struct capture_losses *losses)
{
	losses->collisions += (body->flags & PERF_AUX_FLAG_COLLISION) != 0;
	losses->truncations += (body->flags & PERF_AUX_FLAG_TRUNCATED) != 0;
	chunks->overwritten |= body->flags & PERF_AUX_FLAG_OVERWRITE;
	if (chunks->keeps_notices)
		return keep_notice(chunks, body, id);
	if (!(body->flags & PERF_AUX_FLAG_PARTIAL) || body->flags & PERF_AUX_FLAG_OVERWRITE)
		return 0;
	return VEC_PUSH(&chunks->cuts,
			(struct aux_cut){ id->cpu, id->tid, body->offset + body->size });
}

static uint64_t end_of(const struct chunk *chunk)
{
	return chunk->position + chunk->bytes.size;
}

static void drop_front(struct chunk *chunk, uint64_t size)
{
	chunk->bytes = extent_part(&chunk->bytes, size, UINT64_MAX);
	chunk->position += size;
}

/* How many bytes at the start of `chunk` the previous one has given already. */
static int find_overlap(const struct chunk *previous, const struct chunk *chunk, uint64_t *ret)
{
	uint8_t tail[TAIL_SIZE];
	uint8_t block[SEARCH_BLOCK];
	size_t length = MIN_OF(previous->bytes.size, TAIL_SIZE);

	*ret = 0;
	TRY(extent_read(&previous->bytes, previous->bytes.size - length, tail, length));

	/* Zeros at the end may be perf's padding, which the ring does not hold. */
	size_t zeros = 0;

	while (zeros < length && tail[length - 1 - zeros] == 0)
		zeros++;
	if (zeros == length)
		return 0;
	length -= zeros;
	for (uint64_t at = 0; at < chunk->bytes.size; at += SEARCH_BLOCK - TAIL_SIZE) {
		size_t size = MIN_OF(chunk->bytes.size - at, SEARCH_BLOCK);

		TRY(extent_read(&chunk->bytes, at, block, size));

		const uint8_t *found = memmem(block, size, tail, length);

		if (found) {
			*ret = at + (uint64_t)(found - block) + length;
			break;
		}
	}
	return 0;
}

static int add_snapshot(const struct chunk *previous, struct chunk chunk, struct capture *capture)
{
	uint64_t repeated = 0;

	if (previous)
		TRY(find_overlap(previous, &chunk, &repeated));
	capture->losses.duplicate_bytes += repeated;
	chunk.start = repeated ? CHUNK_AT_RECORD : CHUNK_ANYWHERE;
	drop_front(&chunk, repeated);
	return VEC_PUSH(&capture->chunks, chunk);
}

static bool cuts_chunk(const struct aux_cut *cut, const struct chunk *chunk)
{
	bool same_ring = chunk->cpu == CPU_ANY ? cut->tid == chunk->tid : cut->cpu == chunk->cpu;

	return same_ring && cut->position > chunk->position && cut->position <= end_of(chunk);
}

static int add_in_pieces(const struct aux_chunks *chunks, struct chunk chunk,
			 struct capture *capture)
{
	VEC_FOREACH (cut, &chunks->cuts) {
		if (!cuts_chunk(cut, &chunk))
			continue;

		struct chunk piece = chunk;

		piece.bytes.size = cut->position - chunk.position;
		piece.flags = PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL;
		TRY(VEC_PUSH(&capture->chunks, piece));
		drop_front(&chunk, piece.bytes.size);
		chunk.start = CHUNK_AT_RECORD;
	}
	return chunk.bytes.size ? VEC_PUSH(&capture->chunks, chunk) : 0;
}

static int compare_payloads(const void *first, const void *second)
{
	const struct chunk *a = first;
	const struct chunk *b = second;

	return a->stream != b->stream ? COMPARE(a->stream, b->stream)
				      : COMPARE(a->bytes.offset, b->bytes.offset);
}

static int compare_cuts(const void *a, const void *b)
{
	return COMPARE(((const struct aux_cut *)a)->position,
		       ((const struct aux_cut *)b)->position);
}

static const struct chunk *previous_of(const struct aux_chunks *chunks, const struct chunk *payload)
{
	return payload > chunks->payloads.items && payload[-1].stream == payload->stream
		       ? payload - 1
		       : NULL;
}

int aux_chunks_finish(struct aux_chunks *chunks, struct capture *capture)
{
	VEC_SORT(&chunks->payloads, compare_payloads);
	VEC_SORT(&chunks->cuts, compare_cuts);
	VEC_FOREACH (payload, &chunks->payloads) {
		const struct chunk *previous = previous_of(chunks, payload);

		/* Only a snapshot goes back. Some kernels send no AUX records to say so. */
		chunks->overwritten |=
			previous && payload->position + PAYLOAD_ALIGNMENT <= end_of(previous);
	}
	capture->losses.overwritten_unknown = chunks->overwritten && !chunks->marked;
	VEC_FOREACH (payload, &chunks->payloads) {
		const struct chunk *previous = previous_of(chunks, payload);
		struct chunk chunk = *payload;

		if (chunk.cpu != CPU_ANY && !capture_add_cpu(capture, chunk.cpu))
			return -ENOMEM;
		if (chunks->marked) {
			TRY(VEC_PUSH(&capture->chunks, chunk));
			continue;
		}
		if (chunks->overwritten) {
			TRY(add_snapshot(previous, chunk, capture));
			continue;
		}
		if (previous && chunk.position == end_of(previous) &&
		    !VEC_LAST(&capture->chunks)->flags)
			chunk.start = CHUNK_CONTINUES;
		TRY(add_in_pieces(chunks, chunk, capture));
	}
	return 0;
}

void aux_chunks_clear(struct aux_chunks *chunks)
{
	VEC_CLEAR(&chunks->payloads);
	VEC_CLEAR(&chunks->cuts);
	VEC_CLEAR(&chunks->notices);
	map_clear(&chunks->streams);
}
