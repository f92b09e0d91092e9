#include "record/plan.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "host/pmu.h"

#define SPE_PERIOD_UNIT 256

static void describe_host(struct capture_host *host, const struct machine *machine)
{
	struct utsname names = { 0 };

	uname(&names);
	TEXT_COPY(host->name, names.nodename);
	TEXT_COPY(host->kernel, names.release);
	TEXT_COPY(host->architecture, names.machine);
	host->cpu_count = (uint32_t)cpulist_count(&machine->cpus);
	host->midr = host_cpu_midr("", 0);
	if (!host->midr)
		host_cpu_model("", host->cpu_model, sizeof(host->cpu_model));
}

static int add_event(struct capture *description, struct capture_event event,
		     const struct recording_config *config, const struct cpulist *cpus,
		     uint64_t ring_size)
{
	event.attr.perf.size = PERF_ATTR_SIZE_VER7;
	event.attr.perf.sample_type |=
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
	event.attr.perf.sample_id_all = 1;
	event.attr.perf.exclude_user = !config->user;
	event.attr.perf.exclude_kernel = !config->kernel;
	CPULIST_FOREACH (number, cpus) {
		struct capture_cpu *cpu = capture_add_cpu(description, number);

		if (!cpu)
			return -ENOMEM;
		cpu->event = (uint32_t)description->events.count;
		cpu->midr = host_cpu_midr("", number);
		cpu->ring_size = ring_size;
	}
	return VEC_PUSH(&description->events, event);
}

static int plan_samples(struct plan *plan, const struct recording_config *config,
			const struct cpulist *cpus)
{
	struct capture_event event = {
		.name = "cpu-clock",
		.attr.perf = { .type = PERF_TYPE_SOFTWARE,
			       .config = PERF_COUNT_SW_CPU_CLOCK,
			       .freq = 1,
			       .sample_freq = config->frequency,
			       .sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
			       .exclude_callchain_kernel = !config->kernel,
			       .exclude_callchain_user = !config->user },
	};

	return add_event(plan->description, event, config, cpus, plan->ring_size);
}

static int compare_options(const void *a, const void *b)
{
	return strcmp(((const struct capture_option *)a)->name,
		      ((const struct capture_option *)b)->name);
}

static bool is_configured(const struct recording_config *config, const char *name)
{
	VEC_FOREACH (option, &config->spe_options)
		if (text_equal(option->name, name))
			return true;
	return false;
}

static int list_spe_options(struct capture *description, const struct recording_config *config)
{
	static const struct capture_option defaults[] = { { "ts_enable", 1 }, { "jitter", 1 } };

	for (size_t i = 0; i < ARRAY_SIZE(defaults); i++)
		if (!is_configured(config, defaults[i].name))
			TRY(VEC_PUSH(&description->options, defaults[i]));
	VEC_FOREACH (configured, &config->spe_options) {
		struct capture_option option = { .value = configured->value };

		TEXT_COPY(option.name, configured->name);
		if (option.value)
			TRY(VEC_PUSH(&description->options, option));
	}
	VEC_SORT(&description->options, compare_options);
	return 0;
}

/* The driver rounds a period without saying so; a summary must give the one in use. */
static uint64_t spe_period(const struct plan *plan, const struct recording_config *config,
			   const struct pmu *pmu)
{
	uint64_t wanted = config->period ? config->period : automatic_period(plan->ring_size);

	return MAX_OF(wanted / SPE_PERIOD_UNIT * SPE_PERIOD_UNIT,
		      pmu_capability(pmu, "min_interval", SPE_PERIOD_UNIT));
}

static int plan_spe_pmu(struct plan *plan, const struct recording_config *config,
			const struct pmu *pmu, const struct cpulist *wanted, struct error *error)
{
	struct cpulist cpus = cpulist_common(wanted, &pmu->cpus);
	uint64_t words[PMU_CONFIG_WORDS] = { 0 };
	struct capture_event event = { .attr.perf = { .type = pmu->type,
						      .sample_period =
							      spe_period(plan, config, pmu),
						      .sample_type = PERF_SAMPLE_IDENTIFIER } };

	if (!cpulist_count(&cpus))
		return 0;
	VEC_FOREACH (option, &plan->description->options)
		TRY(pmu_set_option(pmu, option->name, option->value, words, error));
	for (unsigned word = 0; word < PMU_CONFIG_WORDS; word++)
		*event_attr_config(&event.attr, word) = words[word];
	snprintf(event.name, sizeof(event.name), "%s//", pmu->name);
	return add_event(plan->description, event, config, &cpus, plan->ring_size);
}

static int plan_spe(struct plan *plan, const struct recording_config *config,
		    const struct cpulist *cpus, struct error *error)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };

	/* A context packet holds the thread's id in the initial namespace. */
	plan->description->foreign_context_ids = host_in_pid_namespace("");
	plan->notice_size = notice_ring_size(config, page_size());
	TRY(list_spe_options(plan->description, config));
	TRY(pmu_list_read("", "arm_spe_", &pmus, error));
	if (!pmus.count)
		return -ENODEV;
	VEC_FOREACH (pmu, &pmus)
		TRY(plan_spe_pmu(plan, config, pmu, cpus, error));
	if (!plan->description->cpus.count)
		return FAIL(error, -EINVAL, "none of the CPUs %s has SPE",
			    cpulist_format(cpus).text);
	return 0;
}

int plan_make(enum source source, const struct recording_config *config,
	      const struct machine *machine, uint64_t largest_ring, struct plan *ret,
	      struct error *error)
{
	struct cpulist cpus = recording_cpus(config, machine);

	*ret = (struct plan){ .description = capture_new(source),
			      .ring_size = ring_size_of(config, source, largest_ring,
							machine->page_size),
			      .for_cgroup = config->cgroup[0] };
	if (!ret->description)
		return -ENOMEM;
	describe_host(&ret->description->host, machine);
	if (host_in_pid_namespace(""))
		TRY(text_list_add(&ret->description->warnings,
				  "the daemon runs in a PID namespace, so processes outside it are "
				  "unattributed, and their time in the kernel counts as idle"));
	return source == SOURCE_SPE ? plan_spe(ret, config, &cpus, error)
				    : plan_samples(ret, config, &cpus);
}

void plan_clear(struct plan *plan)
{
	capture_free(MOVE(plan->description));
}

struct event_request plan_request(const struct plan *plan, const struct capture_cpu *cpu,
				  int cgroup_fd)
{
	struct event_request request = { .attr = plan->description->events.items[cpu->event].attr,
					 .cpu = cpu->cpu,
					 .cgroup_fd = cgroup_fd };
	struct perf_event_attr *attr = &request.attr.perf;

	attr->watermark = 1;
	if (!plan->notice_size) {
		attr->write_backward = 1;
		attr->wakeup_watermark = (uint32_t)(plan->ring_size / 2);
		request.data_size = plan->ring_size;
		return request;
	}
	/* Trace wakes nobody in overwrite mode, but its AUX records can: each, if they are few. */
	attr->wakeup_watermark = plan->for_cgroup ? (uint32_t)plan->notice_size / 4 : 1;
	request.data_size = plan->notice_size;
	request.aux_size = plan->ring_size;
	return request;
}

uint64_t plan_memory_per_cpu(const struct plan *plan)
{
	return page_size() + plan->notice_size + plan->ring_size;
}

struct pmu_name event_pmu_name(const struct capture_event *event)
{
	struct pmu_name name;

	TEXT_COPY(name.text, event->name);
	name.text[strcspn(name.text, "/")] = '\0';
	return name;
}
