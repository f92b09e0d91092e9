#include <sys/utsname.h>

#include "record/planners.h"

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

int plan_add_event(struct plan *plan, struct capture_event event, const struct pmu *pmu,
		   const uint64_t words[PMU_CONFIG_WORDS], const struct plan_input *input)
{
	struct capture *description = plan->description;
	struct cpulist cpus = cpulist_common(&input->cpus, &pmu->cpus);
	struct perf_event_attr *attr = &event.attr.perf;

	attr->type = pmu->type;
	attr->size = PERF_ATTR_SIZE_VER7;
	attr->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
	attr->sample_id_all = 1;
	attr->exclude_user = !input->config->user;
	attr->exclude_kernel = !input->config->kernel;
	for (unsigned word = 0; word < PMU_CONFIG_WORDS; word++)
		*event_attr_config(&event.attr, word) = words[word];
	CPULIST_FOREACH (number, &cpus) {
		struct capture_cpu *cpu = capture_add_cpu(description, number);

		if (!cpu)
			return -ENOMEM;
		cpu->event = (uint32_t)description->events.count;
		cpu->midr = host_cpu_midr("", number);
		cpu->ring_size = plan->ring_size;
	}
	return cpulist_count(&cpus) ? VEC_PUSH(&description->events, event) : 0;
}

int plan_make(enum source source, const struct recording_config *config,
	      const struct machine *machine, uint64_t largest_ring, struct plan *ret,
	      struct error *error)
{
	static int (*const planners[SOURCE_COUNT])(struct plan *, const struct plan_input *) = {
		[SOURCE_SPE] = plan_spe,
		[SOURCE_SAMPLE] = plan_samples,
		[SOURCE_ETM] = plan_etm,
		[SOURCE_BRANCH] = plan_branches,
	};
	struct plan_input input = { config, recording_cpus(config, machine), error };
	bool trace = source_is_trace(source);

	*ret = (struct plan){
		.description = capture_new(source),
		.ring_size = ring_size_of(config, source, largest_ring, machine->page_size),
		.notice_size = trace ? notice_ring_size(config, machine->page_size) : 0,
		.intermittent = config->cgroup[0] || config->pid
	};
	if (!ret->description)
		return -ENOMEM;
	describe_host(&ret->description->host, machine);
	if (host_in_pid_namespace("")) {
		/* Trace holds a thread's id in the initial namespace. */
		ret->description->foreign_context_ids = trace;
		TRY(text_list_add(&ret->description->warnings,
				  "the daemon runs in a PID namespace, so processes outside it are "
				  "unattributed, and their time in the kernel counts as idle"));
	}
	TRY(planners[source](ret, &input));
	if (!ret->description->cpus.count)
		return FAIL(error, -EINVAL, "source %s is on none of the CPUs %s",
			    source_name(source), cpulist_format(&input.cpus).text);
	return 0;
}

void plan_reread_cpu(struct capture_cpu *cpu)
{
	cpu->midr = host_cpu_midr("", cpu->cpu);
	if (cpu->tracer.kind != TRACER_NONE)
		cpu->tracer = read_tracer(cpu->cpu, cpu->tracer.registers.configr);
}

void plan_clear(struct plan *plan)
{
	capture_free(MOVE(plan->description));
}

struct event_request plan_request(const struct plan *plan, const struct capture_cpu *cpu)
{
	struct event_request request = { .attr = plan->description->events.items[cpu->event].attr,
					 .cpu = cpu->cpu,
					 .cgroup_fd = -1 };
	struct perf_event_attr *attr = &request.attr.perf;

	attr->watermark = 1;
	if (!plan->notice_size) {
		attr->write_backward = 1;
		attr->wakeup_watermark = (uint32_t)(plan->ring_size / 2);
		request.data_size = plan->ring_size;
		return request;
	}
	/* Trace wakes nobody in overwrite mode, but its AUX records can: each, if they are few. */
	bool few = plan->description->source == SOURCE_SPE && !plan->intermittent;

	attr->wakeup_watermark = few ? 1 : (uint32_t)plan->notice_size / 4;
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
