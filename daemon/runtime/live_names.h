/* The daemon's one symbolizer, so that the kernel's table and each file's are held once. */
#pragma once

#include "symbols/symbolizer.h"

struct live_names;

int live_names_new(struct live_names **ret);
void live_names_free(struct live_names *names);

/* For this thread alone. What it gave out holds until the release. */
struct symbolizer *live_names_acquire(struct live_names *names);
void live_names_release(struct live_names *names);
