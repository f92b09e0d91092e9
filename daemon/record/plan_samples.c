/* The two sources whose rings hold ordinary samples. */
#include <stdio.h>

#include "record/planners.h"

static struct capture_event sampling_event(const struct recording_config *config, uint64_t fields)
{
	return (struct capture_event){ .attr.perf = { .freq = 1,
						      .sample_freq = config->frequency,
						      .sample_type =
							      PERF_SAMPLE_PERIOD | fields } };
}

int plan_samples(struct plan *plan, const struct plan_input *input)
{
	const uint64_t words[PMU_CONFIG_WORDS] = { PERF_COUNT_SW_CPU_CLOCK };
	struct pmu software = { .type = PERF_TYPE_SOFTWARE, .cpus = input->cpus };
	struct capture_event event = sampling_event(input->config, PERF_SAMPLE_CALLCHAIN);

	strcpy(event.name, "cpu-clock");
	event.attr.perf.exclude_callchain_kernel = !input->config->kernel;
	event.attr.perf.exclude_callchain_user = !input->config->user;
	return plan_add_event(plan, event, &software, words, input);
}

int plan_branches(struct plan *plan, const struct plan_input *input)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };
	struct capture_event event = sampling_event(input->config, PERF_SAMPLE_BRANCH_STACK);

	/* With no privilege named, branches follow the event's own. */
	event.attr.perf.branch_sample_type =
		PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_TYPE_SAVE | PERF_SAMPLE_BRANCH_HW_INDEX;
	TRY(pmu_list_with_branches("", &pmus, input->error));
	VEC_FOREACH (pmu, &pmus) {
		uint64_t words[PMU_CONFIG_WORDS] = { 0 };

		TRY(pmu_set_cycles_event("", pmu, words, input->error));
		snprintf(event.name, sizeof(event.name), "%s/cycles/", pmu->name);
		TRY(plan_add_event(plan, event, pmu, words, input));
	}
	return pmus.count ? 0 : -ENODEV;
}
