/* Collects the names and code that a capture needs, so that it can be read without its binaries. */
#pragma once

#include "symbols/symbolizer.h"

/*
 * Gives a saved symbolizer that answers as `live` does for every address in the capture. For
 * instruction trace it also has the pages of code, which symbolizer_write_code() stores.
 */
int capture_collect_names(const struct capture *capture, struct symbolizer *live,
			  struct symbolizer **ret);
