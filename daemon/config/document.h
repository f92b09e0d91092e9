/* The configuration as written: sections and their settings, each with its place. No meaning. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct place {
	const char *file; /* one pointer for each file, owned by the document */
	unsigned line;
};

struct setting {
	char key[64]; /* in lower case, with - for _ */
	char *value;  /* without quotes or comment */
	struct place place;
};

/* [KIND NAME]. Headers that are alike, in any file, add to one section. */
struct section {
	char kind[64]; /* in lower case */
	char name[64];
	struct place place;
	VEC(struct setting) settings; /* in order; a later file may give a key again */
};

struct document {
	VEC(char *) files;
	VEC(struct section) sections;
};

/* Adds one file. -ENOENT if there is none. Sets inih's global options, so use one thread. */
int document_read(struct document *document, const char *path, struct error *error);
void document_clear(struct document *document);

/* The setting of `key` that prevails, or NULL. */
const struct setting *section_find(const struct section *section, const char *key);

/* The place of that setting, or else of the header. */
struct place section_place_of(const struct section *section, const char *key);

/* Puts "FILE:LINE: " before the message, and yields `code`. */
int error_locate(struct error *error, int code, struct place place);

#define FAIL_AT(error, place, ...) error_locate(error, FAIL(error, -EINVAL, __VA_ARGS__), place)

int refuse_repeated_key(const struct setting *first, struct place again, struct error *error);
