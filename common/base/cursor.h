/*
 * Reads little-endian fields from untrusted bytes. A read past the end yields zeros and sets
 * `overrun`, so a parser checks once, after its last field.
 */
#pragma once

#include "base/basics.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

struct cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ .at = data, .left = size };
}

static inline uint64_t load_u64(const void *data)
{
	uint64_t value;

	memcpy(&value, data, sizeof(value));
	return value;
}

/* NULL if fewer than `count` items remain. */
static inline const uint8_t *cursor_take_array(struct cursor *in, uint64_t count, size_t item_size)
{
	const uint8_t *taken = in->at;

	if (count > in->left / item_size) {
		in->left = 0;
		in->overrun = true;
		return NULL;
	}
	in->at += count * item_size;
	in->left -= count * item_size;
	return taken;
}

static inline const uint8_t *cursor_take(struct cursor *in, uint64_t size)
{
	return cursor_take_array(in, size, 1);
}

static inline uint64_t cursor_number(struct cursor *in, size_t size)
{
	const uint8_t *bytes = cursor_take(in, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline uint64_t cursor_u64(struct cursor *in)
{
	return cursor_number(in, 8);
}

static inline uint32_t cursor_u32(struct cursor *in)
{
	return (uint32_t)cursor_number(in, 4);
}

/* Takes a NUL-padded field of `size` bytes. NULL if it is cut or holds no terminator. */
static inline const char *cursor_text(struct cursor *in, uint64_t size)
{
	const uint8_t *bytes = cursor_take(in, size);

	if (bytes && memchr(bytes, 0, size))
		return (const char *)bytes;
	in->overrun = true;
	return NULL;
}
