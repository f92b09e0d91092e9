/*
 * A stand-in for a core PMU with BRBE, for an emulated guest only. A timer takes the place of the
 * cycle counter, at one cycle a nanosecond.
 */
#include <asm/irq_regs.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/version.h>

#include "pattern.h"

#define CPU_CYCLES 0x11
/* A faster timer would leave the emulated CPU no time for anything else. */
#define MIN_TICK_NS (200 * NSEC_PER_USEC)

#define BRANCH_TYPES                                                                               \
	(PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |    \
	 PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_IND_JUMP |     \
	 PERF_SAMPLE_BRANCH_CALL)
#define BRANCH_OPTIONS                                                                             \
	(PERF_SAMPLE_BRANCH_PLM_ALL | PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES | \
	 PERF_SAMPLE_BRANCH_TYPE_SAVE | PERF_SAMPLE_BRANCH_HW_INDEX |                              \
	 PERF_SAMPLE_BRANCH_PRIV_SAVE)

struct counter {
	struct perf_event *event;
	struct hrtimer timer;
	s64 left_ns; /* of the tick that the last stop cut short */
	u64 samples;
	struct perf_branch_stack *stack;
};

static u64 tick_ns(const struct perf_event *event)
{
	return max_t(u64, event->hw.sample_period, MIN_TICK_NS);
}

static bool excludes(const struct perf_event_attr *attr, struct pt_regs *regs)
{
	if (attr->exclude_idle && is_idle_task(current))
		return true;
	return user_mode(regs) ? attr->exclude_user : attr->exclude_kernel;
}

static void counter_read(struct perf_event *event)
{
	u64 now = ktime_get_ns();

	if (!(event->hw.state & PERF_HES_STOPPED))
		local64_add(now - local64_xchg(&event->hw.prev_count, now), &event->count);
}

static void sample(struct counter *counter, struct pt_regs *regs)
{
	struct perf_event *event = counter->event;
	struct perf_sample_data data;

	perf_sample_data_init(&data, 0, event->hw.sample_period);
	if (has_branch_stack(event)) {
		pattern_fill(counter->stack, counter->samples++);
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
		perf_sample_save_brstack(&data, event, counter->stack, NULL);
#else
		data.br_stack = counter->stack;
		data.sample_flags |= PERF_SAMPLE_BRANCH_STACK;
#endif
	}
	/* Modules lack perf_event_overflow(). This writes the sample, but never throttles. */
	event->overflow_handler(event, &data, regs);
}

static enum hrtimer_restart tick(struct hrtimer *timer)
{
	struct counter *counter = container_of(timer, struct counter, timer);
	struct pt_regs *regs = get_irq_regs();

	if (regs && !excludes(&counter->event->attr, regs))
		sample(counter, regs);
	hrtimer_forward_now(timer, tick_ns(counter->event));
	return HRTIMER_RESTART;
}

static void counter_start(struct perf_event *event, int flags)
{
	struct counter *counter = event->pmu_private;

	event->hw.state = 0;
	local64_set(&event->hw.prev_count, ktime_get_ns());
	if (is_sampling_event(event))
		hrtimer_start(&counter->timer, counter->left_ns ?: tick_ns(event),
			      HRTIMER_MODE_REL_PINNED_HARD);
}

static void counter_stop(struct perf_event *event, int flags)
{
	struct counter *counter = event->pmu_private;

	if (event->hw.state & PERF_HES_STOPPED)
		return;
	counter_read(event);
	counter->left_ns = max_t(s64, hrtimer_get_remaining(&counter->timer), 1);
	/* The timer is this CPU's and interrupts are off, so it is not running. */
	hrtimer_try_to_cancel(&counter->timer);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int counter_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START)
		counter_start(event, 0);
	return 0;
}

static void counter_free(struct perf_event *event)
{
	struct counter *counter = event->pmu_private;

	kfree(counter->stack);
	kfree(counter);
}

static bool brbe_accepts(const struct perf_event_attr *attr)
{
	u64 filter = attr->branch_sample_type;

	return !(filter & ~(BRANCH_TYPES | BRANCH_OPTIONS)) && filter & BRANCH_TYPES &&
	       !attr->exclude_host && !(attr->exclude_user && attr->exclude_kernel);
}

static int counter_init(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;
	struct counter *counter;

	if (attr->type != event->pmu->type)
		return -ENOENT;
	if (attr->config != CPU_CYCLES || (has_branch_stack(event) && !brbe_accepts(attr)))
		return -EOPNOTSUPP;
	/* The rate of cycles is fixed, so the core has no period to search for. */
	if (attr->freq && attr->sample_freq) {
		attr->sample_period = event->hw.sample_period = NSEC_PER_SEC / attr->sample_freq;
		attr->freq = 0;
	}

	counter = kzalloc(sizeof(*counter), GFP_KERNEL);
	if (!counter)
		return -ENOMEM;
	counter->stack = kzalloc(struct_size(counter->stack, entries, PATTERN_DEPTH), GFP_KERNEL);
	if (!counter->stack) {
		kfree(counter);
		return -ENOMEM;
	}
	counter->event = event;
	hrtimer_init(&counter->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	counter->timer.function = tick;
	event->pmu_private = counter;
	event->destroy = counter_free;
	return 0;
}

static ssize_t cpus_show(struct device *device, struct device_attribute *attribute, char *out)
{
	return cpumap_print_to_pagebuf(true, out, cpu_possible_mask);
}
static DEVICE_ATTR_RO(cpus);

static ssize_t branches_show(struct device *device, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "%d\n", PATTERN_DEPTH);
}
static DEVICE_ATTR_RO(branches);

static ssize_t cpu_cycles_show(struct device *device, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "event=0x%04x\n", CPU_CYCLES);
}
static DEVICE_ATTR_RO(cpu_cycles);

PMU_FORMAT_ATTR(event, "config:0-15");

static struct attribute *top[] = { &dev_attr_cpus.attr, NULL };
static struct attribute *caps[] = { &dev_attr_branches.attr, NULL };
static struct attribute *events[] = { &dev_attr_cpu_cycles.attr, NULL };
static struct attribute *format[] = { &format_attr_event.attr, NULL };

static const struct attribute_group top_group = { .attrs = top };
static const struct attribute_group caps_group = { .name = "caps", .attrs = caps };
static const struct attribute_group events_group = { .name = "events", .attrs = events };
static const struct attribute_group format_group = { .name = "format", .attrs = format };
static const struct attribute_group *groups[] = { &top_group, &caps_group, &events_group,
						  &format_group, NULL };

static struct pmu pmu = {
	.module = THIS_MODULE,
	.attr_groups = groups,
	/* 6.1 has one hardware context, and the emulator's own PMU holds it. */
	.task_ctx_nr = perf_sw_context,
	.event_init = counter_init,
	.add = counter_add,
	.del = counter_stop,
	.start = counter_start,
	.stop = counter_stop,
	.read = counter_read,
};

static int __init branch_model_load(void)
{
	return perf_pmu_register(&pmu, KBUILD_MODNAME, -1);
}

static void __exit branch_model_unload(void)
{
	perf_pmu_unregister(&pmu);
}

module_init(branch_model_load);
module_exit(branch_model_unload);
MODULE_DESCRIPTION("A stand-in branch-stack PMU for an emulated guest");
MODULE_LICENSE("Dual MIT/GPL");
