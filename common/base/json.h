/*
 * Conveniences over jansson. A constructor yields NULL when memory runs out, and jansson's
 * setters and json_pack() take NULL as a failure, so one check at the top of a tree is enough.
 */
#pragma once

#include <jansson.h>

#include "base/basics.h"

DEFINE_AUTO(json_t *, json_decref)

/* Enough digits for a share or a span in seconds, without the noise of binary fractions. */
#define JSON_OUTPUT_FLAGS JSON_REAL_PRECISION(12)

/* Any bytes, with U+FFFD for those that are not UTF-8. NULL gives null. */
json_t *json_text(const char *text);

/* The same, but the empty string gives null too. */
json_t *json_text_or_null(const char *text);

json_t *json_count(uint64_t count);
json_t *json_hex(uint64_t value);

/* RFC 3339; null for 0. */
json_t *json_time(uint64_t realtime);
json_t *json_seconds(uint64_t ns);

/* `part` over `whole`, to six places; null if `whole` is 0. */
json_t *json_share(uint64_t part, uint64_t whole);

/* These take over `value`, even when they fail. */
int json_put(json_t *object, const char *key, json_t *value);
int json_append(json_t *array, json_t *value);

/* Members of an object. What is missing or of another type reads as 0 or NULL. */
uint64_t json_get_count(const json_t *object, const char *key);
uint64_t json_get_hex(const json_t *object, const char *key);
double json_get_number(const json_t *object, const char *key);
const char *json_get_text(const json_t *object, const char *key);

/* The length of the UTF-8 sequence at `text`, or 0 if it is not a valid one. */
size_t utf8_sequence_length(const char *text);
