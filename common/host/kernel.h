/* What the running kernel says of itself. Whatever cannot be read counts as unknown. */
#pragma once

#include "base/basics.h"

struct line {
	char text[4096];
};

/* The first line of the file at `root` + `path`; empty if it cannot be read. */
struct line host_line(const char *root, const char *path);

/* What follows `name` and any colon, on the first line of /proc/FILE that starts with it. */
struct line proc_field(const char *root, const char *file, const char *name);

/* Whether `word` is one of the words in `text`, between spaces. */
bool has_word(const char *text, const char *word);

/* As uname names it, such as "aarch64"; empty if unknown. */
struct line kernel_architecture(const char *root);
struct line kernel_release(const char *root);

/* Whether the command line has NAME or NAME=VALUE. `value`, unless NULL, gets the last one. */
bool kernel_argument(const char *root, const char *name, struct line *value);

enum kernel_option {
	OPTION_UNKNOWN, /* the kernel's configuration is nowhere to be found */
	OPTION_OFF,
	OPTION_MODULE,
	OPTION_ON,
};

/* `name` is written out, as in CONFIG_RANDOMIZE_BASE. */
enum kernel_option kernel_option(const char *root, const char *name);

enum module_state {
	MODULE_UNKNOWN, /* not running, and the list of modules is out of sight */
	MODULE_ABSENT,
	MODULE_INSTALLED,
	MODULE_LOADED,
	MODULE_BUILT_IN,
};

/* For a platform driver that has the name of its module's file. */
enum module_state kernel_module_state(const char *root, const char *name);

/* Bit N is set if the log holds phrases[N]. 0 if the log cannot be read. */
uint64_t kernel_log_search(const char *root, const char *const *phrases, size_t count);
