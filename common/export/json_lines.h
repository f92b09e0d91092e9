/*
 * Writes JSON lines straight to a descriptor, many times faster than through a tree of values.
 * A key is NULL inside an array. The first failure is kept, and stops all further output.
 */
#pragma once

#include "base/basics.h"

struct json_lines {
	int fd;
	int failure;
	bool needs_comma;
	size_t held;
	char buffer[32 * KIB];
};

/* `bracket` is one of JSON's four. */
void json_lines_open(struct json_lines *out, const char *key, char bracket);
void json_lines_close(struct json_lines *out, char bracket);
void json_lines_end_line(struct json_lines *out);

/* Any bytes, with U+FFFD for those that are not UTF-8. NULL and "" give null. */
void json_lines_text(struct json_lines *out, const char *key, const char *text);

/* These give null unless `known`. */
void json_lines_count(struct json_lines *out, const char *key, bool known, uint64_t value);
void json_lines_hex(struct json_lines *out, const char *key, bool known, uint64_t value);

/* `value` over 1,000, exactly. */
void json_lines_thousandths(struct json_lines *out, const char *key, uint64_t value);

void json_lines_boolean(struct json_lines *out, const char *key, bool value);
void json_lines_null(struct json_lines *out, const char *key);

/* Returns the first failure. */
int json_lines_flush(struct json_lines *out);
