/* The key address-filter. The kernel answers any mistake in one with a bare errno. */
#pragma once

#include "config/keys.h"

/* Fills a whole recording_config, with only the separators that the kernel knows. */
int key_address_filter(const struct key *key, const char *text, void *field, struct error *error);

bool address_filter_names_file(const char *filter);
