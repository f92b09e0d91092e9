#include "record/recording.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "host/pmu.h"
#include "runtime/log.h"

/* A diagnosis reads the kernel's configuration and log, so it is not redone at each retry. */
#define DIAGNOSIS_LIFETIME (30 * NS_PER_SECOND)

static const struct {
	const char *name, *story;
} recoveries[RECOVERY_COUNT] = {
	[RECOVERY_TRUNCATION] = { "truncation", "the hardware lost data and was restarted" },
	[RECOVERY_BUFFER_FAULT] = { "buffer_fault", "the hardware faulted and was restarted" },
	[RECOVERY_STALL] = { "stall", "the event stopped running and is being reopened" },
	[RECOVERY_CPU_OFFLINE] = { "cpu_offline", "the CPU went offline" },
	[RECOVERY_CPU_ONLINE] = { "cpu_online", "the CPU is online and being recorded" },
	[RECOVERY_PMU_BUSY] = { "pmu_busy", "the PMU is no longer busy" },
	[RECOVERY_PMU_MISSING] = { "pmu_missing", "the PMU has appeared" },
};

const char *recovery_name(enum recovery recovery)
{
	return recoveries[recovery].name;
}

void recording_note_recovery(struct recording *recording, enum recovery cause, int cpu)
{
	char place[24] = "";

	recording->recoveries[cause]++;
	recording->last_recovery.cause = cause;
	recording->last_recovery.cpu = cpu;
	recording->last_recovery.realtime = clock_now(CLOCK_REALTIME);
	recording->context->status_changed = true;
	if (cpu != CPU_ANY)
		snprintf(place, sizeof(place), ", CPU %d", cpu);
	log_write(cause <= RECOVERY_STALL ? LOG_WARNING : LOG_NOTICE,
		  EVENT("recovered", .recording = recording->config.name,
			.cause = recovery_name(cause), .has_cpu = cpu != CPU_ANY, .cpu = cpu),
		  "recording %s%s: %s", recording->config.name, place, recoveries[cause].story);
}

int recording_new(struct recording_context *context, const struct recording_config *config,
		  uint64_t serial, struct recording **ret)
{
	AUTO(recording_free) struct recording *recording = malloc(sizeof(*recording));
	struct cpulist cpus = recording_cpus(config, &context->machine);

	if (!recording)
		return -ENOMEM;
	*recording = (struct recording){ .context = context,
					 .serial = serial,
					 .cgroup_fd = -1,
					 .counted_until = monotonic_now() };
	TRY(recording_config_copy(config, &recording->config));
	CPULIST_FOREACH (cpu, &cpus)
		TRY(VEC_PUSH(
			&recording->rings,
			(struct recording_ring){ .ring = { .cpu = cpu, .event = PERF_EVENT_CLOSED },
						 .recording = recording }));

	/* Until a PMU is found, this plan only describes what is wanted. */
	enum source source = config->source == CHOICE_SPE ? SOURCE_SPE : SOURCE_SAMPLE;

	if (plan_make(source, config, &context->machine, context->largest_ring, &recording->plan,
		      NULL) == -ENOMEM)
		return -ENOMEM;
	*ret = MOVE(recording);
	return 0;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	VEC_FOREACH (slot, &recording->rings)
		ring_clear(&slot->ring);
	free(recording->rings.items);
	plan_clear(&recording->plan);
	recording_config_clear(&recording->config);
	fd_close(&recording->cgroup_fd);
	free(recording);
}

static bool on_spe(const struct recording *recording)
{
	return recording->plan.description->source == SOURCE_SPE;
}

size_t recording_open_rings(const struct recording *recording)
{
	size_t count = 0;

	VEC_FOREACH (slot, &recording->rings)
		count += event_is_open(&slot->ring.event);
	return count;
}

bool recording_is_released(const struct recording *recording)
{
	return recording->context->released && on_spe(recording);
}

/* Switch records are costly, so they flow only until a context packet has been seen. */
bool recording_needs_switches(const struct recording *recording)
{
	return on_spe(recording) && !recording->context_ids_seen && recording_open_rings(recording);
}

static void join_text(char *to, size_t size, const struct error *text)
{
	snprintf(to, size, "%s%s%s", text->message, text->hint[0] ? "; " : "", text->hint);
}

struct recording_label recording_label(const struct recording *recording)
{
	struct recording_label label = { .serial = recording->serial };

	TEXT_COPY(label.name, recording->config.name);
	if (recording->spe_obstacle.code && !on_spe(recording))
		TEXT_COPY(label.source_reason, recording->spe_obstacle.text.message);
	if (recording_is_released(recording))
		strcpy(label.idle_reason,
		       "the PMU is lent out; 'armtrace-ctl resume' takes it back");
	else if (!recording_open_rings(recording))
		join_text(label.idle_reason, sizeof(label.idle_reason), &recording->obstacle.text);
	return label;
}

static void close_rings(struct recording *recording)
{
	VEC_FOREACH (slot, &recording->rings)
		recording_close_ring(slot);
}

void recording_yield(struct recording *recording)
{
	if (recording_is_released(recording) || (on_spe(recording) && recording->spe_claimed_by[0]))
		close_rings(recording);
}

void recording_lose_cpus(struct recording *recording, const struct cpulist *cpus)
{
	VEC_FOREACH (slot, &recording->rings) {
		if (!cpulist_has(cpus, slot->ring.cpu))
			continue;
		recording_close_ring(slot);
		slot->was_offline = true;
		recording_note_recovery(recording, RECOVERY_CPU_OFFLINE, slot->ring.cpu);
	}
}

static void set_obstacle(struct obstacle *obstacle, int code, struct error text)
{
	*obstacle = (struct obstacle){ code, monotonic_now(), text };
}

static bool is_diagnosed(const struct obstacle *obstacle, int code)
{
	return obstacle->code == code &&
	       monotonic_now() - obstacle->diagnosed_at < DIAGNOSIS_LIFETIME;
}

static void note_refusal(struct obstacle *obstacle, const struct plan *plan,
			 const struct capture_cpu *cpu, enum host_step step, int code)
{
	const struct capture *description = plan->description;
	struct pmu_name pmu = event_pmu_name(&description->events.items[cpu->event]);

	if (is_diagnosed(obstacle, code))
		return;

	struct error text = diagnose_refusal("", pmu.text, step, code,
					     plan_memory_per_cpu(plan) * description->cpus.count)
				    .text;

	if (code == -EOPNOTSUPP && description->source == SOURCE_SPE) {
		error_describe(&text, "%s lacks one of the configured filters", pmu.text);
		error_hint(&text,
			   "remove it, or check event-filter against the PMU's caps directory");
	}
	set_obstacle(obstacle, code, text);
}

/* perf follows the version 1 hierarchy of its own controller, if one is mounted. */
static const char *cgroup_root(void)
{
	if (file_exists("/sys/fs/cgroup/perf_event/tasks"))
		return "/sys/fs/cgroup/perf_event";
	return file_exists("/sys/fs/cgroup/unified/cgroup.controllers") ? "/sys/fs/cgroup/unified"
									: "/sys/fs/cgroup";
}

/* A service that restarts gets a new cgroup at the old path. */
static bool follow_cgroup(struct recording *recording)
{
	struct stat held;
	struct stat named;
	struct error text = { .hint = "recording begins when it appears" };

	if (!recording->config.cgroup[0])
		return true;

	struct path path = path_format("%s%s", cgroup_root(), recording->config.cgroup);

	if (recording->cgroup_fd >= 0 && fstat(recording->cgroup_fd, &held) == 0 &&
	    stat(path.text, &named) == 0 && held.st_ino == named.st_ino)
		return true;
	close_rings(recording);
	fd_close(&recording->cgroup_fd);
	recording->cgroup_fd = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (recording->cgroup_fd >= 0)
		return true;
	error_describe_system(&text, negative_errno(), "cannot open cgroup %s",
			      recording->config.cgroup);
	set_obstacle(&recording->obstacle, -ENOENT, text);
	return false;
}

/* Whether the plan opens on any CPU. Nothing is given up for a plan until it does. */
static bool try_plan(const struct recording *recording, const struct plan *plan,
		     struct obstacle *obstacle)
{
	VEC_FOREACH (cpu, &plan->description->cpus) {
		struct event_request request = plan_request(plan, cpu, recording->cgroup_fd);
		struct perf_event event;
		enum host_step step;

		if (!cpulist_has(&recording->context->watcher.online, cpu->cpu))
			continue;

		int r = event_open(&event, &request, &step);

		event_close(&event);
		if (r == 0)
			return true;
		note_refusal(obstacle, plan, cpu, step, r);
		if (r != -EBUSY)
			break;
	}
	return false;
}

static bool make_spe_plan(const struct recording *recording, struct plan *plan,
			  struct obstacle *obstacle)
{
	const struct recording_context *context = recording->context;
	struct error text = { 0 };

	if (recording->spe_claimed_by[0]) {
		error_describe(&text, "SPE admits one user, and recording %s has it",
			       recording->spe_claimed_by);
		set_obstacle(obstacle, -EALREADY, text);
		return false;
	}

	int r = plan_make(SOURCE_SPE, &recording->config, &context->machine, context->largest_ring,
			  plan, &text);

	if (r < 0 && !is_diagnosed(obstacle, r))
		set_obstacle(obstacle, r, r == -ENODEV ? diagnose_missing_spe("").text : text);
	return r == 0 && try_plan(recording, plan, obstacle);
}

static void adopt_plan(struct recording *recording, struct plan *plan)
{
	if (plan->description->source != recording->plan.description->source) {
		close_rings(recording);
		VEC_FOREACH (slot, &recording->rings)
			ring_copy_clear(&slot->ring.retained);
	}
	plan_clear(&recording->plan);
	recording->plan = *plan;
	plan->description = NULL;
}

static void note_mended(struct recording *recording, struct obstacle *obstacle)
{
	if (obstacle->code == -EBUSY || obstacle->code == -ENODEV)
		recording_note_recovery(recording,
					obstacle->code == -EBUSY ? RECOVERY_PMU_BUSY
								 : RECOVERY_PMU_MISSING,
					CPU_ANY);
	*obstacle = (struct obstacle){ 0 };
}

/* Returns false if there is nothing to open. */
static bool choose_plan(struct recording *recording)
{
	const struct recording_context *context = recording->context;
	bool automatic = recording->config.source == CHOICE_AUTO;
	struct obstacle *obstacle = automatic ? &recording->spe_obstacle : &recording->obstacle;
	SCOPED(plan_clear) struct plan plan = { 0 };

	if (recording->config.source == CHOICE_SAMPLE || context->released ||
	    (on_spe(recording) && recording_open_rings(recording)))
		return !recording_is_released(recording);
	if (make_spe_plan(recording, &plan, obstacle)) {
		adopt_plan(recording, &plan);
		note_mended(recording, obstacle);
		return true;
	}
	if (!automatic || !on_spe(recording))
		return automatic;
	plan_clear(&plan);
	if (plan_make(SOURCE_SAMPLE, &recording->config, &context->machine, context->largest_ring,
		      &plan, NULL) < 0)
		return false;
	adopt_plan(recording, &plan);
	return true;
}

DEFINE_CALLBACK(recording_attend_ring)

static int open_ring(struct recording *recording, struct recording_ring *slot,
		     struct capture_cpu *cpu)
{
	struct event_request request = plan_request(&recording->plan, cpu, recording->cgroup_fd);
	struct ring *ring = &slot->ring;
	enum host_step step;

	recording_count_time(recording);

	int r = ring_open(ring, &request, &step);

	if (r < 0) {
		note_refusal(&recording->obstacle, &recording->plan, cpu, step, r);
		return r;
	}
	/* Without a wake-up the ring is still attended to at each tick. */
	ring->wakeup = watch_readable(recording->context->base, ring->event.fd,
				      recording_attend_ring_callback, slot);
	if (on_spe(recording))
		recording->ticks = event_tick_conversion(&ring->event);
	/* An offline CPU shows no MIDR. */
	cpu->midr = host_cpu_midr("", cpu->cpu);
	if (slot->was_offline)
		recording_note_recovery(recording, RECOVERY_CPU_ONLINE, ring->cpu);
	slot->was_offline = false;
	recording->context->status_changed = true;
	return 0;
}

static void open_rings(struct recording *recording)
{
	bool refused = false;

	VEC_FOREACH (slot, &recording->rings) {
		struct capture_cpu *cpu =
			capture_find_cpu(recording->plan.description, slot->ring.cpu);

		if (!cpulist_has(&recording->context->watcher.online, slot->ring.cpu))
			slot->was_offline = true;
		else if (cpu && !event_is_open(&slot->ring.event))
			refused |= open_ring(recording, slot, cpu) < 0;
	}
	if (refused)
		return;
	if (recording_open_rings(recording))
		note_mended(recording, &recording->obstacle);
	else
		set_obstacle(&recording->obstacle, -ENXIO,
			     (struct error){ "all of its CPUs are offline", "" });
}

static void tend_rings(struct recording *recording)
{
	uint64_t horizon = time_before(monotonic_now(), recording->config.history);

	VEC_FOREACH (slot, &recording->rings) {
		if (event_is_open(&slot->ring.event) && slot->ring.stalled) {
			recording_close_ring(slot);
			recording_note_recovery(recording, RECOVERY_STALL, slot->ring.cpu);
		}
		if (slot->ring.retained.covered.until < horizon)
			ring_copy_clear(&slot->ring.retained);
	}
}

static void log_state(const struct recording *recording)
{
	struct recording_label label = recording_label(recording);
	struct log_fields fields = EVENT("state", .recording = label.name);
	const struct capture *description = recording->plan.description;

	if (label.idle_reason[0])
		log_write(LOG_WARNING, fields, "recording %s is waiting: %s", label.name,
			  label.idle_reason);
	else
		log_write(LOG_INFO, fields, "recording %s: source %s on %zu CPUs, %s each%s%s",
			  label.name, source_name(description->source),
			  recording_open_rings(recording),
			  size_format(recording->plan.ring_size).text,
			  label.source_reason[0] ? "; no SPE: " : "", label.source_reason);
}

void recording_maintain(struct recording *recording)
{
	bool was_recording = recording_open_rings(recording);
	bool was_on_spe = on_spe(recording);
	int old_obstacle = recording->obstacle.code;

	tend_rings(recording);
	if (follow_cgroup(recording) && choose_plan(recording))
		open_rings(recording);
	if (was_recording != (recording_open_rings(recording) > 0) ||
	    was_on_spe != on_spe(recording) ||
	    (!was_recording && old_obstacle != recording->obstacle.code)) {
		recording->context->status_changed = true;
		log_state(recording);
	}
}
