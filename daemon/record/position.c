#include "record/position.h"

#include "decode/spe/parser.h"

/* Beyond this many, as when a cgroup is switched in and out, only flagged marks are added. */
#define MAX_PLAIN_MARKS 4096

static uint64_t half_of(const struct position *position)
{
	return position->size / 2;
}

static void add_mark(struct position *position, uint64_t flags)
{
	size_t half = position->marks.count / 2;

	/* In batches, since there may be a mark for every context switch. */
	if (half && position->marks.items[half - 1].position < position_overwritten(position))
		VEC_REMOVE(&position->marks, 0, half);
	if (position->marks.count && VEC_LAST(&position->marks)->position == position->value)
		VEC_LAST(&position->marks)->flags |= flags;
	/* A mark that cannot be kept only makes the known history a little shorter. */
	else if (flags || position->kind == HEAD_MONOTONIC ||
		 position->marks.count < MAX_PLAIN_MARKS)
		(void)VEC_PUSH(&position->marks, (struct mark){ position->value, flags, 0 });
}

/* Padding is less than one record long, and ends where a half does. */
static void skip_to(struct position *position, uint64_t offset)
{
	uint64_t gap = (offset - position->value) & (position->size - 1);

	if (gap && (gap >= SPE_MAX_RECORD_SIZE || offset % half_of(position)))
		position->in_doubt = true;
	position->value += gap;
}

void position_note_run(struct position *position, uint64_t end, uint64_t size, uint64_t flags)
{
	if (position->kind == HEAD_WRAPPED) {
		skip_to(position, end - size);
		position->value += size;
	} else {
		position->value = MAX_OF(position->value, end);
	}
	add_mark(position, flags);
}

void position_note_time(struct position *position, uint64_t time)
{
	if (position->marks.count && !VEC_LAST(&position->marks)->time)
		VEC_LAST(&position->marks)->time = time;
}

void position_note_head(struct position *position, uint64_t head)
{
	if (position->kind == HEAD_MONOTONIC) {
		position->value = MAX_OF(position->value, head);
		return;
	}
	skip_to(position, head);
	if (position->in_doubt) {
		position->in_doubt = false;
		position->doubtful_until = position->value;
		position->marks.count = 0;
		add_mark(position, 0);
	}
}

void position_note_lost_records(struct position *position)
{
	position->in_doubt = position->kind == HEAD_WRAPPED;
}

uint64_t position_wraps(const struct position *position)
{
	return position->value / position->size;
}

uint64_t position_overwritten(const struct position *position)
{
	return position->value > position->size ? position->value - position->size : 0;
}

/* No SPE record crosses the middle or the end of the ring. */
static uint64_t first_boundary(const struct position *position, uint64_t from)
{
	uint64_t boundary = MIN_OF(ROUND_UP(from, half_of(position)), position->value);

	VEC_FOREACH (mark, &position->marks)
		if (mark->position >= from)
			return MIN_OF(mark->position, boundary);
	return boundary;
}

struct unread position_unread(const struct position *position, uint64_t read_until)
{
	uint64_t intact = MAX_OF(read_until, position_overwritten(position));
	bool at_boundary = intact == read_until && read_until >= position->doubtful_until;
	/* Instruction trace has sync marks of its own, so all that is intact is of use. */
	uint64_t from = at_boundary || position->kind == HEAD_MONOTONIC
				? intact
				: first_boundary(position, intact);

	return (struct unread){ intact - read_until, from - intact, from };
}

bool position_crossed_half(const struct position *position, uint64_t read_until)
{
	/* A half is over once its last record is written; its padding is told of only later. */
	uint64_t slack = MIN_OF(SPE_MAX_RECORD_SIZE, half_of(position) / 2);
	uint64_t half = half_of(position);

	return position->value > read_until && (position->value + slack) / half > read_until / half;
}

void position_clear(struct position *position)
{
	free(position->marks.items);
	*position = (struct position){ .kind = position->kind, .size = position->size };
}
