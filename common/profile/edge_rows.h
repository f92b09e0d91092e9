/* The parts of a summary that only branch stacks give. */
#pragma once

#include "profile/profile.h"

/* Sets branch_types, edges and mispredicted_edges. A `top` of 0 keeps all rows. */
int edge_rows_to_json(const struct profile *profile, struct symbolizer *symbolizer, size_t top,
		      json_t *summary);

/* Replaces the summary's lists of edges, if it has them, with copies whose ends are only named. */
int edge_rows_remove_addresses(json_t *summary);
