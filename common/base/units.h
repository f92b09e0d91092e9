/* Quantities as people write and read them. A parser's message names the value and the remedy. */
#pragma once

#include "base/error.h"

struct unit_text {
	char text[32];
};

/* Decimal, or hexadecimal after 0x. */
int parse_number(const char *text, uint64_t *ret, struct error *error);
int parse_number_in(const char *text, uint64_t lowest, uint64_t highest, uint64_t *ret,
		    struct error *error);

/* 4096, 4M, 4MiB, 4 MB, 1.5G. Every unit is a power of 1,024. */
int parse_size(const char *text, uint64_t *ret, struct error *error);

/* 200ms, 1.5 s, 10m, 2h, 7d, to nanoseconds. Only 0 may go without a unit. */
int parse_duration(const char *text, uint64_t *ret, struct error *error);

/* 1%, 0.25 %, to parts per million. */
int parse_percentage(const char *text, uint64_t *ret, struct error *error);

int parse_boolean(const char *text, bool *ret, struct error *error);

struct unit_text size_format(uint64_t bytes);
struct unit_text duration_format(uint64_t ns);

/* With a comma between thousands. */
struct unit_text count_format(uint64_t count);
