#include "base/file.h"
#include "capture/etm_metadata.h"
#include "record/planners.h"

#define CS_ETM PMU_DEVICES "/" ETM_PMU
#define ARCHITECTURE_MASK 0xffff
#define ARCHITECTURE_ETE 0x5a13

/* Kernels that send no AUX_OUTPUT_HW_ID give each CPU this id. */
#define LEGACY_TRACE_ID(cpu) (0x10 + 2 * (cpu))

static bool read_register(int cpu, const char *name, uint32_t *ret)
{
	int64_t value = 0;
	bool there = file_read_number(PATH(CS_ETM "/cpu%d/%s", cpu, name), &value) == 0;

	*ret = (uint32_t)value;
	return there;
}

struct tracer read_tracer(int cpu, uint32_t configr)
{
	struct tracer tracer = { .registers.configr = configr };
	struct tracer_registers *registers = &tracer.registers;
	uint32_t ts_source;

	if (!read_register(cpu, "trcidr/trcidr0", &registers->idr0) ||
	    !read_register(cpu, "trcidr/trcidr1", &registers->idr1) ||
	    !read_register(cpu, "trcidr/trcidr2", &registers->idr2) ||
	    !read_register(cpu, "trcidr/trcidr8", &registers->idr8))
		return tracer;
	read_register(cpu, "mgmt/trcauthstatus", &registers->authstatus);
	read_register(cpu, "mgmt/trcdevarch", &registers->devarch);
	tracer.kind = (registers->devarch & ARCHITECTURE_MASK) == ARCHITECTURE_ETE ? TRACER_ETE
										   : TRACER_ETM4;
	tracer.ts_source = read_register(cpu, "ts_source", &ts_source) ? (int32_t)ts_source
								       : TS_SOURCE_UNKNOWN;
	tracer.trace_id = LEGACY_TRACE_ID(cpu) <= TRACE_ID_LAST ? (uint8_t)LEGACY_TRACE_ID(cpu) : 0;
	return tracer;
}

/* `contextid` is whichever register holds the thread id on this kernel: at EL2, the second. */
static uint32_t thread_id_bits(const struct pmu *pmu)
{
	const struct pmu_format *chosen = pmu_find_format(pmu, "contextid");
	const struct pmu_format *second = pmu_find_format(pmu, "contextid2");

	return chosen && second && chosen->mask == second->mask
		       ? TRCCONFIGR_VMID | TRCCONFIGR_VMID_IS_CONTEXT_ID
		       : TRCCONFIGR_CONTEXT_ID;
}

/* The kernel takes an unknown id for its default sink, so a wrong name must be caught here. */
static int set_sink(const struct pmu *pmu, const struct plan_input *input, uint64_t *words)
{
	const char *sink = input->config->sink;
	AUTO(closedir) DIR *sinks = sink[0] ? opendir(CS_ETM "/sinks") : NULL;
	char offered[256] = "";
	int64_t id;

	if (!sink[0])
		return 0;
	if (file_read_number(PATH(CS_ETM "/sinks/%s", sink), &id) == 0)
		return pmu_set_option(pmu, "sinkid", (uint64_t)id, words, input->error);
	for (const char *name; (name = directory_next(sinks));) {
		size_t used = strlen(offered);

		snprintf(offered + used, sizeof(offered) - used, " %s", name);
	}
	error_hint(input->error, "this host has%s", offered[0] ? offered : " none");
	return FAIL(input->error, -EINVAL, "there is no sink %s", sink);
}

/* Returns what the driver will make of the options in TRCCONFIGR, which nothing reports. */
static int set_options(const struct pmu *pmu, const struct plan_input *input, uint64_t *words)
{
	const struct recording_config *config = input->config;

	TRY(pmu_set_option(pmu, "contextid", 1, words, input->error));
	TRY(pmu_set_option(pmu, "timestamp", config->timestamps, words, input->error));
	TRY(pmu_set_option(pmu, "cycacc", config->cycle_counts, words, input->error));
	TRY(set_sink(pmu, input, words));
	return (int)(thread_id_bits(pmu) | (config->timestamps ? TRCCONFIGR_TIMESTAMPS : 0) |
		     (config->cycle_counts ? TRCCONFIGR_CYCLE_COUNTS : 0));
}

int plan_etm(struct plan *plan, const struct plan_input *input)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };
	uint64_t words[PMU_CONFIG_WORDS] = { 0 };
	struct capture_event event = {
		.name = "cs_etm//",
		.attr.perf = { .sample_period = 1, .sample_type = PERF_SAMPLE_IDENTIFIER },
	};

	TRY(pmu_list_named("", ETM_PMU, &pmus, input->error));
	if (!pmus.count)
		return -ENODEV;

	const struct pmu *pmu = pmus.items;
	uint32_t configr = (uint32_t)TRY(set_options(pmu, input, words));

	TRY(plan_add_event(plan, event, pmu, words, input));
	VEC_FOREACH (cpu, &plan->description->cpus) {
		cpu->tracer = read_tracer(cpu->cpu, configr);
		if (cpu->tracer.kind == TRACER_NONE)
			return FAIL(input->error, -EINVAL,
				    "CPU %d has a tracer older than ETMv4; leave it out of 'cpus'",
				    cpu->cpu);
	}
	return etm_metadata_list_options(plan->description);
}
