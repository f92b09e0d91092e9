/* The listening socket: the one that systemd passes, or else one of our own. */
#pragma once

#include "base/error.h"

/* Returns the descriptor. `owned` says whether the file is ours to remove. */
int listener_open(const char *path, bool *owned, struct error *error);
