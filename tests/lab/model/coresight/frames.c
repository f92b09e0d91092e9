/*
 * The CoreSight formatter. An even byte of a frame is a new id if its bit 0 is set, and otherwise
 * data; the last byte has a bit for each even one.
 */
#include "model.h"

#define EXTRA (FRAME_SIZE - 1)
#define NULL_ID 0

static void advance(struct formatter *formatter)
{
	if (++formatter->used < EXTRA)
		return;
	formatter->emit(formatter->frame);
	formatter->frame[EXTRA] = 0;
	formatter->used = 0;
}

static void put_data(struct formatter *formatter, u8 byte)
{
	unsigned int at = formatter->used;

	if (at % 2 == 0) {
		formatter->frame[EXTRA] |= (byte & 1) << at / 2;
		byte &= ~1;
	}
	formatter->frame[at] = byte;
	advance(formatter);
}

static void put_id(struct formatter *formatter, u8 id)
{
	unsigned int at = formatter->used;
	u8 *frame = formatter->frame;

	/* The id takes the last data byte's place, and its bit says that it waits for that byte. */
	if (at % 2) {
		frame[at] = frame[at - 1] | (frame[EXTRA] >> at / 2 & 1);
		frame[EXTRA] |= 1 << at / 2;
	}
	frame[at & ~1] = id << 1 | 1;
	advance(formatter);
}

/* Repeating an unchanged id lets a reader of a wrapped buffer pick it up. */
void formatter_write(struct formatter *formatter, u8 id, const u8 *data, size_t size)
{
	formatter->started = true;
	put_id(formatter, id);
	while (size--)
		put_data(formatter, *data++);
}

/* Pads with a whole frame too, because perf can drop the packets in a chunk's last frame. */
void formatter_flush(struct formatter *formatter)
{
	if (!formatter->started)
		return;
	put_id(formatter, NULL_ID);
	for (int i = 0; i < EXTRA || formatter->used; i++)
		put_data(formatter, 0);
	formatter->started = false;
}
