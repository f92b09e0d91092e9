/* cmocka, with the headers that it needs first, and a few more assertions. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_ok(call) assert_int_equal(call, 0)

/* When `part` is missing, shows both texts. */
#define assert_contains(text, part) assert_string_equal(part_or_whole(text, part), part)

static inline const char *part_or_whole(const char *text, const char *part)
{
	return strstr(text, part) ? part : text;
}

/* SplitMix64, so that a seed replays the same on every machine. */
static inline uint64_t random_next(uint64_t *seed)
{
	uint64_t mixed = *seed += UINT64_C(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
	return mixed ^ mixed >> 31;
}
