/* Which source a recording uses, and the reason when it cannot use the one it wants. */
#include "base/clock.h"
#include "record/recording.h"

/* A diagnosis reads the kernel's configuration and log, so it is not redone at each retry. */
#define DIAGNOSIS_LIFETIME (30 * NS_PER_SECOND)

void obstacle_set(struct obstacle *obstacle, int code, struct error text)
{
	*obstacle = (struct obstacle){ code, monotonic_now(), text };
}

static bool is_diagnosed(const struct obstacle *obstacle, int code)
{
	return obstacle->code == code &&
	       monotonic_now() - obstacle->diagnosed_at < DIAGNOSIS_LIFETIME;
}

void obstacle_diagnose(struct obstacle *obstacle, const struct plan *plan,
		       const struct capture_cpu *cpu, enum host_step step, int code)
{
	const struct capture *description = plan->description;
	struct pmu_name pmu = event_pmu_name(&description->events.items[cpu->event]);
	uint64_t memory = plan_memory_per_cpu(plan) * description->cpus.count;

	if (is_diagnosed(obstacle, code))
		return;

	struct error text = diagnose_refusal("", pmu.text, step, code, memory).text;

	if (code == -EOPNOTSUPP && description->source == SOURCE_SPE) {
		error_describe(&text, "%s lacks one of the configured filters", pmu.text);
		error_hint(&text,
			   "remove it, or check event-filter against the PMU's caps directory");
	}
	obstacle_set(obstacle, code, text);
}

void recording_clear_obstacle(struct recording *recording, struct obstacle *obstacle)
{
	if (obstacle->code == -EBUSY)
		recording_note_recovery(recording, RECOVERY_PMU_BUSY, CPU_ANY);
	else if (obstacle->code == -ENODEV)
		recording_note_recovery(recording, RECOVERY_PMU_MISSING, CPU_ANY);
	*obstacle = (struct obstacle){ 0 };
}

/* Whether the plan opens on any CPU. */
static bool try_plan(const struct recording *recording, const struct plan *plan,
		     struct obstacle *obstacle)
{
	VEC_FOREACH (cpu, &plan->description->cpus) {
		struct event_request request = plan_request(plan, cpu);
		struct perf_event event;
		enum host_step step;

		if (!cpulist_has(&recording->context->watcher.online, cpu->cpu))
			continue;
		target_aim(&recording->target, &request);

		int r = event_open(&event, &request, &step);

		event_close(&event);
		if (r == 0)
			return true;
		obstacle_diagnose(obstacle, plan, cpu, step, r);
		if (r != -EBUSY)
			break;
	}
	return false;
}

static struct error why_missing(enum source source)
{
	if (source == SOURCE_ETM)
		return diagnose_missing_etm("").text;
	return source == SOURCE_BRANCH ? diagnose_missing_branch("").text
				       : diagnose_missing_spe("").text;
}

static bool make_plan(const struct recording *recording, enum source source, struct plan *plan,
		      struct obstacle *obstacle)
{
	const struct recording_context *context = recording->context;
	struct error text = { 0 };

	if (source == SOURCE_SPE && recording->spe_claimed_by[0]) {
		error_describe(&text, "SPE admits one user, and recording %s has it",
			       recording->spe_claimed_by);
		obstacle_set(obstacle, -EALREADY, text);
		return false;
	}

	int r = plan_make(source, &recording->config, &context->machine, context->largest_ring,
			  plan, &text);

	if (r < 0 && !is_diagnosed(obstacle, r))
		obstacle_set(obstacle, r, r == -ENODEV ? why_missing(source) : text);
	return r == 0;
}

static void adopt_plan(struct recording *recording, struct plan *plan)
{
	if (plan->description->source != recording_source(recording)) {
		recording_close_rings(recording);
		VEC_FOREACH (slot, &recording->rings)
			ring_copy_clear(&slot->ring.retained);
	}
	plan_clear(&recording->plan);
	recording->plan = *plan;
	plan->description = NULL;
}

static bool take_source(struct recording *recording, enum source source)
{
	SCOPED(plan_clear) struct plan plan = { 0 };

	if (!make_plan(recording, source, &plan, &recording->obstacle))
		return false;
	adopt_plan(recording, &plan);
	return true;
}

/* The samples at hand are given up only for an SPE that has been seen to open. */
static bool choose_automatically(struct recording *recording)
{
	SCOPED(plan_clear) struct plan plan = { 0 };
	struct obstacle *obstacle = &recording->spe_obstacle;

	if (make_plan(recording, SOURCE_SPE, &plan, obstacle) &&
	    try_plan(recording, &plan, obstacle)) {
		adopt_plan(recording, &plan);
		recording_clear_obstacle(recording, obstacle);
		return true;
	}
	return recording_source(recording) == SOURCE_SAMPLE ||
	       take_source(recording, SOURCE_SAMPLE);
}

bool recording_choose_plan(struct recording *recording)
{
	enum source wanted = preferred_source(&recording->config);

	if (recording->context->released && source_is_trace(wanted))
		return !recording_is_released(recording);
	if (recording_source(recording) == wanted && recording_open_rings(recording))
		return true;
	/* A PMU's type and CPUs can change while nothing holds it open. */
	return recording->config.source == CHOICE_AUTO ? choose_automatically(recording)
						       : take_source(recording, wanted);
}
