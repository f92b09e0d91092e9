#include "record/ring.h"

int ring_copy(const struct ring *ring, uint64_t read_until, struct ring_copy *ret)
{
	const struct position *position = &ring->position;
	struct unread unread = position_unread(position, read_until);
	uint64_t base = ring->past.position;

	*ret = (struct ring_copy){
		.size = position->value - unread.from,
		.position = base + unread.from,
		.newest_first = !ring->event.aux,
		.format = ring->format,
		.unread = unread,
		.covered = { unread.from ? 0 : ring->opened_at, ring->stopped_at },
	};
	/* Instruction trace starts afresh with every run; SPE's runs join, unless one was cut. */
	VEC_FOREACH (mark, &position->marks)
		if ((mark->flags || ring_holds_instructions(ring)) && mark->position > unread.from)
			TRY(VEC_PUSH(&ret->marks, (struct mark){ base + mark->position, mark->flags,
								 mark->time }));
	if (ret->size == 0)
		return 0;
	ret->bytes = malloc(ret->size);
	if (!ret->bytes)
		return -ENOMEM;
	if (ret->newest_first)
		event_copy_backward(&ring->event, ret->bytes, ret->size);
	else
		event_copy_aux(&ring->event, unread.from, ret->bytes, ret->size);
	return 0;
}

int ring_copy_finish(struct ring_copy *copy)
{
	if (!copy->newest_first || !copy->size)
		return 0;

	uint8_t *ordered = malloc(copy->size);
	size_t left = copy->size;

	if (!ordered)
		return -ENOMEM;
	for (struct perf_event_header header; left >= sizeof(header); left -= header.size) {
		const uint8_t *record = copy->bytes + copy->size - left;

		memcpy(&header, record, sizeof(header));
		if (header.size < sizeof(header) || header.size > left)
			break;
		memcpy(ordered + left - header.size, record, header.size);
	}
	/* What is left is the oldest record, whose end the newest has overwritten. */
	copy->size -= left;
	copy->position += left;
	copy->unread.pre_boundary += left;
	memmove(ordered, ordered + left, copy->size);
	free(copy->bytes);
	copy->bytes = ordered;
	copy->newest_first = false;
	return 0;
}

static int add_chunk(struct capture *capture, struct chunk *next, struct mark end, uint64_t format)
{
	next->bytes.size = end.position - next->position;
	next->flags = end.flags | format;
	next->time = end.time;
	if (next->bytes.size)
		TRY(VEC_PUSH(&capture->chunks, *next));
	next->bytes.offset += next->bytes.size;
	next->position = end.position;
	return 0;
}

int ring_copy_add_to(struct ring_copy *copy, int cpu, bool keep, struct capture *capture)
{
	if (copy->size == 0)
		return 0;

	uint8_t *bytes = keep ? malloc(copy->size) : MOVE(copy->bytes);

	if (!bytes)
		return -ENOMEM;
	if (keep)
		memcpy(bytes, copy->bytes, copy->size);
	TRY(capture_own_memory(capture, bytes));

	struct chunk next = { .bytes.memory = bytes,
			      .stream = (uint32_t)cpu,
			      .cpu = cpu,
			      .tid = TID_UNKNOWN,
			      .position = copy->position };

	VEC_FOREACH (mark, &copy->marks)
		TRY(add_chunk(capture, &next, *mark, copy->format));
	return add_chunk(capture, &next, (struct mark){ .position = copy->position + copy->size },
			 copy->format);
}

void ring_copy_clear(struct ring_copy *copy)
{
	free(copy->bytes);
	free(copy->marks.items);
	*copy = (struct ring_copy){ 0 };
}
