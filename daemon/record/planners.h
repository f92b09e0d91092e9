/* Between plan_make() and the planner of each source. */
#pragma once

#include "host/pmu.h"
#include "record/plan.h"

struct plan_input {
	const struct recording_config *config;
	struct cpulist cpus;
	struct error *error;
};

/* Each gives -ENODEV if the host shows no PMU for it. */
int plan_spe(struct plan *plan, const struct plan_input *input);
int plan_etm(struct plan *plan, const struct plan_input *input);
int plan_samples(struct plan *plan, const struct plan_input *input);
int plan_branches(struct plan *plan, const struct plan_input *input);

/* From sysfs. An ETMv3 or PTM has none of the registers, and is left as TRACER_NONE. */
struct tracer read_tracer(int cpu, uint32_t configr);

/* Completes the event with what all sources share, and adds it if the PMU has a wanted CPU. */
int plan_add_event(struct plan *plan, struct capture_event event, const struct pmu *pmu,
		   const uint64_t words[PMU_CONFIG_WORDS], const struct plan_input *input);
