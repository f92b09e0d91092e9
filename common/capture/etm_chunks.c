#include "capture/etm_chunks.h"

#include "base/units.h"

typedef VEC(struct aux_notice) notice_list;

struct cutter {
	struct capture *capture;
	notice_list notices;   /* of the stream in hand, by position */
	size_t next;	       /* the first notice that may reach past `done` */
	uint64_t done;	       /* the position up to which the stream is in chunks */
	uint64_t usual_format; /* for bytes whose AUX record was lost */
	uint64_t found;	       /* bytes that both a notice and a payload have */
};

static void cutter_clear(struct cutter *cutter)
{
	free(cutter->notices.items);
}

static int compare_notices(const void *a, const void *b)
{
	return COMPARE(((const struct aux_notice *)a)->start,
		       ((const struct aux_notice *)b)->start);
}

static int compare_payloads(const void *first, const void *second)
{
	const struct chunk *a = first;
	const struct chunk *b = second;

	if (a->stream != b->stream)
		return COMPARE(a->stream, b->stream);
	return a->position != b->position ? COMPARE(a->position, b->position)
					  : COMPARE(a->bytes.offset, b->bytes.offset);
}

static int begin_stream(struct cutter *cutter, const struct aux_chunks *chunks,
			const struct chunk *payload)
{
	cutter->notices.count = cutter->next = cutter->done = 0;
	VEC_FOREACH (notice, &chunks->notices)
		if (payload->cpu == CPU_ANY ? notice->id.tid == payload->tid
					    : notice->id.cpu == payload->cpu)
			TRY(VEC_PUSH(&cutter->notices, *notice));
	VEC_SORT(&cutter->notices, compare_notices);
	return 0;
}

/* The notice that covers `done`, or else the first after it. */
static const struct aux_notice *next_notice(struct cutter *cutter)
{
	for (; cutter->next < cutter->notices.count; cutter->next++)
		if (cutter->notices.items[cutter->next].end > cutter->done)
			return &cutter->notices.items[cutter->next];
	return NULL;
}

static int add_chunk(struct cutter *cutter, const struct chunk *payload, uint64_t until,
		     const struct aux_notice *notice)
{
	struct chunk chunk = *payload;
	/* simpleperf leaves 0 where perf would name the thread that a ring follows. */
	bool follows_threads = payload->tid > 0;

	chunk.position = cutter->done;
	chunk.bytes = extent_part(&payload->bytes, cutter->done - payload->position,
				  until - cutter->done);
	chunk.tid = follows_threads ? payload->tid : TID_UNKNOWN;
	chunk.flags = cutter->usual_format;
	chunk.start = notice && notice->start == cutter->done ? CHUNK_AT_RECORD : CHUNK_ANYWHERE;
	if (notice) {
		chunk.flags = notice->flags & ~(uint64_t)PERF_AUX_FLAG_OVERWRITE;
		chunk.time = notice->id.time;
		if (follows_threads && notice->id.tid > 0)
			chunk.tid = notice->id.tid;
		cutter->found += chunk.bytes.size;
	}
	cutter->done = until;
	return VEC_PUSH(&cutter->capture->chunks, chunk);
}

static int cut_payload(struct cutter *cutter, const struct chunk *payload)
{
	uint64_t end = payload->position + MIN_OF(payload->bytes.size, ~payload->position);

	cutter->done = MAX_OF(cutter->done, payload->position);
	cutter->capture->losses.duplicate_bytes += MIN_OF(cutter->done, end) - payload->position;
	while (cutter->done < end) {
		const struct aux_notice *notice = next_notice(cutter);
		bool covered = notice && notice->start <= cutter->done;

		/* The rest is padding, unless a whole AUX record says otherwise. */
		if (end - cutter->done < PAYLOAD_ALIGNMENT && !(covered && notice->end <= end))
			break;
		if (covered)
			TRY(add_chunk(cutter, payload, MIN_OF(notice->end, end), notice));
		else
			TRY(add_chunk(cutter, payload, notice ? MIN_OF(notice->start, end) : end,
				      NULL));
	}
	return 0;
}

static int report_losses(const struct aux_chunks *chunks, uint64_t found, struct capture *capture)
{
	uint64_t absent = 0;

	VEC_FOREACH (notice, &chunks->notices)
		absent += notice->end - notice->start;
	absent -= MIN_OF(absent, found);
	/* TRBE reports each wrap as a collision, which is no fault. */
	capture->losses.collisions = 0;
	if (capture->losses.truncations)
		TRY(text_list_add(
			&capture->warnings,
			"the trace is truncated where the ring filled before it was read"));
	if (chunks->overwritten) {
		capture->losses.overwritten_bytes = absent;
		return 0;
	}
	if (absent == 0)
		return 0;
	return text_list_add(&capture->warnings,
			     "%s bytes of trace were recorded but are missing from the file",
			     count_format(absent).text);
}

int etm_chunks_finish(struct aux_chunks *chunks, struct capture *capture)
{
	SCOPED(cutter_clear) struct cutter cutter = { .capture = capture };

	VEC_FOREACH (notice, &chunks->notices)
		cutter.usual_format |= notice->flags & PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW;
	VEC_SORT(&chunks->payloads, compare_payloads);
	VEC_FOREACH (payload, &chunks->payloads) {
		if (payload == chunks->payloads.items || payload[-1].stream != payload->stream)
			TRY(begin_stream(&cutter, chunks, payload));
		TRY(cut_payload(&cutter, payload));
	}
	return report_losses(chunks, cutter.found, capture);
}
