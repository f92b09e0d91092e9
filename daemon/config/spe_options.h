/* The keys of a recording that name SPE options, which the host's PMUs define. */
#pragma once

#include "config/keys.h"

/* Whether the key is meant as an SPE option. If not, suggests the nearest one. */
bool spe_option_is_meant(const struct loading *loading, struct suggestion *key);

/* Checks one against the PMUs of the recording's CPUs, and adds or replaces it. */
int spe_option_apply(const struct loading *loading, const struct section *section,
		     const struct setting *setting, struct recording_config *recording);
