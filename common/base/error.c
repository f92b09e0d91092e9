#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static void append_cause(struct error *error, const char *cause)
{
	size_t used = strlen(error->message);

	text_copy(error->message + used, sizeof(error->message) - used, ": ");
	used = strlen(error->message);
	text_copy(error->message + used, sizeof(error->message) - used, cause);
}

#define FORMAT_INTO(array, format)                                                                 \
	do {                                                                                       \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		vsnprintf(array, sizeof(array), format, arguments);                                \
		va_end(arguments);                                                                 \
	} while (0)

void error_describe(struct error *error, const char *format, ...)
{
	if (error)
		FORMAT_INTO(error->message, format);
}

void error_hint(struct error *error, const char *format, ...)
{
	if (error)
		FORMAT_INTO(error->hint, format);
}

void error_describe_system(struct error *error, int code, const char *format, ...)
{
	if (!error)
		return;
	FORMAT_INTO(error->message, format);
	append_cause(error, strerror(-code));
}

void error_prefix(struct error *error, int code, const char *format, ...)
{
	char cause[sizeof(error->message)];

	if (!error)
		return;
	TEXT_COPY(cause, error_text(error, code));
	FORMAT_INTO(error->message, format);
	append_cause(error, cause);
}

const char *error_text(const struct error *error, int code)
{
	return error->message[0] ? error->message : strerror(-code);
}
