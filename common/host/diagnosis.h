/* Why a source cannot record here, from files alone. It reads, and changes nothing. */
#pragma once

#include "base/error.h"

struct diagnosis {
	const char *cause; /* a stable word such as "kpti"; NULL if nothing is wrong */
	struct error text; /* one line of explanation, and the remedy as its hint */
};

#define DIAGNOSIS(word, explanation, remedy) ((struct diagnosis){ word, { explanation, remedy } })

enum host_step {
	STEP_OPEN, /* perf_event_open */
	STEP_MAP,  /* mmap of a ring */
};

/* The one reason why sysfs shows no arm_spe_N. */
struct diagnosis diagnose_missing_spe(const char *root);

/* The one reason why cs_etm has no tracer, or no sink. No cause if it has both. */
struct diagnosis diagnose_missing_etm(const char *root);

/* The one reason why no PMU has caps/branches. */
struct diagnosis diagnose_missing_branch(const char *root);

/*
 * Why the kernel refused this process with `code`, a negative errno. `pmu` names the PMU, or is
 * "cpu-clock". `ring_bytes` is what all the rings together would lock.
 */
struct diagnosis diagnose_refusal(const char *root, const char *pmu, enum host_step step, int code,
				  uint64_t ring_bytes);

/* The refusal that this process's privileges and limits would earn, if any, without trying. */
struct diagnosis predict_refusal(const char *root, uint64_t ring_bytes);

/* What limits a source that does record. */
struct notes {
	struct diagnosis items[4];
	size_t count;
};

struct notes diagnose_limits(const char *root, bool spe);
struct notes diagnose_etm_limits(const char *root);
