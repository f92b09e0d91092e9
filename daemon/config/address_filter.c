#include "config/address_filter.h"

#include <ctype.h>
#include <strings.h>

#define BLANKS " \t"
#define MAX_FILTERS 8

struct filter {
	const char *action, *operand;
	bool is_range;
};

/* In base 0, as the kernel reads it. */
static bool take_number(const char **at, uint64_t *ret)
{
	char *end;

	if (!isdigit((unsigned char)**at))
		return false;
	errno = 0;
	*ret = strtoull(*at, &end, 0);
	*at = end;
	return errno == 0;
}

static int check_operand(const struct filter *filter, struct error *error)
{
	const char *at = filter->operand;
	uint64_t address = 0, size = 1;
	bool is_valid = take_number(&at, &address);

	if (is_valid && filter->is_range)
		is_valid = *at++ == '/' && take_number(&at, &size);
	if (!is_valid || (*at && *at != '@'))
		return FAIL(error, -EINVAL,
			    "'%.60s' cannot follow %s; write %s[@FILE], with numbers like 0x1000",
			    filter->operand, filter->action,
			    filter->is_range ? "ADDR/SIZE" : "ADDR");
	if (size == 0 || size - 1 > UINT64_MAX - address)
		return FAIL(error, -EINVAL,
			    "the range %.60s is empty or passes the last address; correct its size",
			    filter->operand);
	if (*at == '@' && at[1] != '/')
		return FAIL(error, -EINVAL, "'%.60s' is not a whole path; start it with /", at + 1);
	return 0;
}

static int parse_filter(char *text, struct filter *ret, struct error *error)
{
	char *rest = NULL;

	ret->action = strtok_r(text, BLANKS, &rest);
	ret->operand = ret->action ? strtok_r(NULL, BLANKS, &rest) : NULL;
	if (!ret->operand || strtok_r(NULL, BLANKS, &rest))
		return FAIL(error, -EINVAL,
			    "each filter is two words, and a comma parts it from the next; write "
			    "filter ADDR/SIZE[@FILE], start ADDR[@FILE] or stop ADDR[@FILE]");
	ret->is_range = text_equal(ret->action, "filter");
	if (!ret->is_range && !text_equal(ret->action, "start") && !text_equal(ret->action, "stop"))
		return FAIL(error, -EINVAL,
			    "'%.40s' is not a kind of filter; write filter, start or stop",
			    ret->action);
	return check_operand(ret, error);
}

/* `out` needs no more room than `text` has. */
static int parse_filters(char *text, char *out, struct error *error)
{
	size_t count = 0, ranges = 0;

	for (char *part; (part = strsep(&text, ","));) {
		struct filter filter = { 0 };

		TRY(parse_filter(part, &filter, error));
		out = stpcpy(stpcpy(out, count++ ? "," : ""), filter.action);
		out = stpcpy(stpcpy(out, " "), filter.operand);
		ranges += filter.is_range;
	}
	if (count > MAX_FILTERS)
		return FAIL(error, -EINVAL, "there are %zu filters; give at most %d", count,
			    MAX_FILTERS);
	if (ranges && ranges != count)
		return FAIL(error, -EINVAL,
			    "the kernel cannot mix ranges with start and stop; use one kind");
	return 0;
}

int key_address_filter(const struct key *key, const char *text, void *field, struct error *error)
{
	struct recording_config *recording = field;
	char copy[sizeof(recording->address_filter)];

	(void)key;
	recording->address_filter[0] = '\0';
	if (strcasecmp(text, "none") == 0)
		return 0;
	if (strlen(text) >= sizeof(copy))
		return FAIL(error, -EINVAL, "the filters are too long; give at most %zu bytes",
			    sizeof(copy) - 1);
	TEXT_COPY(copy, text);
	return parse_filters(copy, recording->address_filter, error);
}

bool address_filter_names_file(const char *filter)
{
	return strchr(filter, '@');
}
