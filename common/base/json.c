#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"

size_t utf8_sequence_length(const char *text)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;

	size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
	uint32_t point = bytes[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3f);
	}

	bool surrogate = point >= 0xd800 && point <= 0xdfff;

	return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

json_t *json_text(const char *text)
{
	json_t *string = text ? json_string(text) : json_null();

	if (string || !text)
		return string;

	AUTO(free) char *mended = malloc(3 * strlen(text) + 1);
	char *end = mended;

	if (!mended)
		return NULL;
	while (*text) {
		size_t length = utf8_sequence_length(text);

		end = length ? mempcpy(end, text, length) : mempcpy(end, "\xef\xbf\xbd", 3);
		text += MAX_OF(length, 1);
	}
	return json_stringn(mended, (size_t)(end - mended));
}

json_t *json_text_or_null(const char *text)
{
	return json_text(text && text[0] ? text : NULL);
}

json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)MIN_OF(count, INT64_MAX));
}

json_t *json_hex(uint64_t value)
{
	char text[20];

	snprintf(text, sizeof(text), "0x%" PRIx64, value);
	return json_string_nocheck(text);
}

json_t *json_time(uint64_t realtime)
{
	return realtime ? json_string_nocheck(time_format(realtime).text) : json_null();
}

json_t *json_seconds(uint64_t ns)
{
	return json_real(seconds_of(ns));
}

json_t *json_share(uint64_t part, uint64_t whole)
{
	return whole ? json_real(round((double)part / (double)whole * 1e6) / 1e6) : json_null();
}

int json_put(json_t *object, const char *key, json_t *value)
{
	return json_object_set_new_nocheck(object, key, value) ? -ENOMEM : 0;
}

int json_append(json_t *array, json_t *value)
{
	return json_array_append_new(array, value) ? -ENOMEM : 0;
}

uint64_t json_get_count(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

uint64_t json_get_hex(const json_t *object, const char *key)
{
	const char *text = json_get_text(object, key);

	return text ? strtoull(text, NULL, 16) : 0;
}

double json_get_number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

const char *json_get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}
