/* Functions return a negative errno. Where a person will read the failure, they also fill this. */
#pragma once

#include "base/basics.h"

struct error {
	char message[512]; /* what went wrong, in one line */
	char hint[512];	   /* what to do about it; may be empty */
};

/* Both accept a NULL `error`. */
void error_describe(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Describes the failure and yields `code`, for `return FAIL(...)`. */
#define FAIL(error, code, ...) (error_describe(error, __VA_ARGS__), (code))

/* The same, with the text of `code` after the message. */
void error_describe_system(struct error *error, int code, const char *format, ...)
	PRINTF_LIKE(3, 4);
#define FAIL_SYSTEM(error, code, ...)                                                              \
	__extension__({                                                                            \
		int failure = (code);                                                              \
		error_describe_system(error, failure, __VA_ARGS__);                                \
		failure;                                                                           \
	})

/* Puts "CONTEXT: " before the message. A failure with no message gets the text of `code`. */
void error_prefix(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The message, or the text of `code` if nothing described the failure. */
const char *error_text(const struct error *error, int code);
