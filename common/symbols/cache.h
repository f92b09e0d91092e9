/* The inside of a symbolizer. */
#pragma once

#include "symbols/kernel.h"
#include "symbols/symbolizer.h"

struct image_symbols {
	struct image *image;
	struct symbol_table table;
	char problem[160];
	uint64_t last_used;
	int32_t failed_pid; /* another process may still lead to the file */
	unsigned attempts;
};

enum symbolizer_mode {
	SYMBOLS_LIVE,
	SYMBOLS_FOR_FILE,
	SYMBOLS_SAVED,
};

struct symbolizer {
	enum symbolizer_mode mode;
	const struct capture *capture;
	const char *symfs, *kallsyms;
	struct map images; /* image key -> struct image_symbols */
	uint64_t jobs;

	bool kernel_read;
	struct image_symbols kernel;
	uint64_t kernel_shift; /* from the capture's addresses to the table's */
	uint64_t modules_fingerprint;
};

/* Finds or adds the image's entry. NULL when memory runs out. */
struct image_symbols *symbolizer_entry(struct symbolizer *symbolizer, struct image *image);

/* These fill the table, or else the problem. */
void load_file_symbols(const struct symbolizer *symbolizer, const struct location *location,
		       struct image_symbols *entry);
void load_kernel_symbols(struct symbolizer *symbolizer);
