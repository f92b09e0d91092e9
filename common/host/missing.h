/* The causes of a missing PMU that several sources share. Private to this directory. */
#pragma once

#include "host/diagnosis.h"
#include "host/kernel.h"

struct feature {
	const char *name;
	const char *module, *option; /* of its driver */
	const char *hardware;	     /* where to find it, after "record on" */
	const char *amazon_instance; /* NULL if none is known to offer it */
};

/* Each of these has no cause where it does not apply. */
struct diagnosis check_architecture(const char *root, const struct feature *feature);
struct diagnosis check_bare_metal(const char *root, const struct feature *feature);
struct diagnosis check_module(const char *root, const struct feature *feature,
			      enum module_state state);

/* Whether firmware gave the kernel a device with `sign` in its name or modalias, bound or not. */
bool device_is_described(const char *root, const char *bus, const char *sign);

/* Why KPTI is taken to be on, or NULL. */
const char *kpti_evidence(const char *root);
struct diagnosis blame_kpti(const char *driver, const char *evidence);
