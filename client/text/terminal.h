/*
 * All text for a person passes through here. Any process chooses its own name, so whatever could
 * steer a terminal is shown as an escape, like \x1b. main() checks standard output at the end.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* The text with escapes, cut to `max_width` columns unless that is 0. NULL when memory runs out. */
char *printable(const char *text, size_t max_width);

/* How many columns printable text takes. */
size_t display_width(const char *text);

void print_line(const char *format, ...) PRINTF_LIKE(1, 2);

/* A label, and text that a terminal gets wrapped beside it. Nothing if `text` is NULL or empty. */
void print_field(const char *label, const char *text);

int print_json(const json_t *value);

/* One line on standard error, after the program's name. */
void print_notice(const char *format, ...) PRINTF_LIKE(1, 2);
void print_failure(const struct error *error, int code);
