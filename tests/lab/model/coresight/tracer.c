/* A tracer for each CPU: ETMv4.2 in front of a shared sink, and ETE in front of TRBE. */
#include <asm/virt.h>
#include <linux/coresight-pmu.h>
#include <linux/pid_namespace.h>

#include "model.h"

#define DEFAULT_CYCLE_THRESHOLD 256

DEFINE_PER_CPU(struct tracer, tracers);

static DEFINE_PER_CPU(u8[SYNC_PERIOD], scratch);

static void emit(struct tracer *tracer, const u8 *data, size_t size)
{
	tracer->bytes += size;
	if (knobs.sink == SINK_TRBE)
		trbe_write(tracer, data, size);
	else
		tmc_write(tracer->settings.trace_id, data, size);
}

/* Hands over what a stop would. The perf core then disables the event. */
void tracer_truncate(struct tracer *tracer)
{
	struct perf_output_handle *handle = tracer->handle;
	unsigned long size =
		sink_ops(tracer->sink)
			->update_buffer(tracer->sink, handle, etm_perf_sink_config(handle));

	perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
	perf_aux_output_end(handle, size);
	tracer->enabled = false;
}

static bool excludes(const struct settings *settings, const struct block *block)
{
	return block->flags & BLOCK_KERNEL ? settings->exclude_kernel : settings->exclude_user;
}

void tracer_trace(const struct block *block)
{
	struct tracer *tracer;
	unsigned long flags;
	u8 *packets;

	local_irq_save(flags);
	tracer = this_cpu_ptr(&tracers);
	packets = *this_cpu_ptr(&scratch);
	if (tracer->enabled && block->flags & BLOCK_TRUNCATE) {
		tracer_truncate(tracer);
	} else if (!tracer->enabled || excludes(&tracer->settings, block)) {
		tracer->missed++;
	} else if (block->flags & BLOCK_OVERFLOW) {
		tracer->interrupted = true;
		emit(tracer, packets, packets_for_overflow(packets));
	} else {
		size_t size = packets_for_block(packets, tracer, block);

		tracer->interrupted = false;
		tracer->blocks++;
		emit(tracer, packets, size);
	}
	local_irq_restore(flags);
}

static unsigned int cycle_threshold(const struct perf_event_attr *attr)
{
	if (!(attr->config & BIT(ETM_OPT_CYCACC)))
		return 0;
#if NEW_CORE
	if (attr->config3 & GENMASK(11, 0))
		return attr->config3 & GENMASK(11, 0);
#endif
	return DEFAULT_CYCLE_THRESHOLD;
}

static int start(struct perf_event *event, u8 trace_id)
{
	struct tracer *tracer = this_cpu_ptr(&tracers);
	const struct perf_event_attr *attr = &event->attr;
	/* As in the real driver, this goes by whichever task the start happens to interrupt. */
	bool show_tids = task_is_in_init_pid_ns(current);

	perf_event_addr_filters_sync(event);
	tracer->settings = (struct settings){
		.config = attr->config,
		.config2 = attr->config2,
		.exclude_user = attr->exclude_user,
		.exclude_kernel = attr->exclude_kernel,
		.context_id = show_tids && attr->config & BIT(ETM_OPT_CTXTID),
		.vmid = show_tids && attr->config & BIT(ETM_OPT_CTXTID2),
		.timestamps = attr->config & BIT(ETM_OPT_TS),
		.cycle_threshold = cycle_threshold(attr),
		.trace_id = trace_id,
		.filters = *(const struct etm_filters *)event->hw.addr_filters,
	};
	if (attr->config & BIT(ETM_OPT_BRANCH_BROADCAST) ||
	    (attr->config & BIT(ETM_OPT_CTXTID2) && !is_kernel_in_hyp_mode())) {
		tracer->refusals++;
		return -EINVAL;
	}
	tracer->starts++;
	tracer->enabled = true;
	tracer->interrupted = true;
	return 0;
}

static int tracer_cpu(struct coresight_device *device)
{
	return (long)dev_get_drvdata(&device->dev);
}

#if NEW_CORE
static int source_enable(struct coresight_device *device, struct perf_event *event,
			 enum cs_mode mode, struct coresight_trace_id_map *ids)
{
	if (mode != CS_MODE_PERF)
		return -EOPNOTSUPP;
	return start(event, coresight_trace_id_read_cpu_id_map(tracer_cpu(device), ids));
}
#else
static int tracer_id(struct coresight_device *device)
{
	return legacy_trace_id(tracer_cpu(device));
}

static int source_enable(struct coresight_device *device, struct perf_event *event, u32 mode)
{
	return mode == CS_MODE_PERF ? start(event, tracer_id(device)) : -EOPNOTSUPP;
}
#endif

static void source_disable(struct coresight_device *device, struct perf_event *event)
{
	per_cpu(tracers, tracer_cpu(device)).enabled = false;
}

static const struct coresight_ops_source source_operations = {
	.cpu_id = tracer_cpu,
#if !NEW_CORE
	.trace_id = tracer_id,
#endif
	.enable = source_enable,
	.disable = source_disable,
};

static const struct coresight_ops operations = { .source_ops = &source_operations };

int tracer_add(int cpu, struct coresight_device *sink)
{
	bool ete = knobs.sink == SINK_TRBE;
	char name[16];
	struct coresight_desc desc = {
		.name = name,
		.type = CORESIGHT_DEV_TYPE_SOURCE,
		.subtype.source_subtype = CORESIGHT_DEV_SUBTYPE_SOURCE_PROC,
		.ops = &operations,
		.groups = register_groups,
	};
	struct coresight_device *device;
	int r;

	snprintf(name, sizeof(name), "%s%d", ete ? "ete" : "etm", cpu);
	/* The core pairs a CPU's own sink with its tracer, with no wire between them. */
	device = board_add(&desc, ete ? NULL : sink, cpu);
	if (IS_ERR(device))
		return PTR_ERR(device);
	dev_set_drvdata(&device->dev, (void *)(long)cpu);
	per_cpu(tracers, cpu).sink = sink;
	r = etm_perf_symlink(device, true);
	if (r == 0)
		per_cpu(tracers, cpu).device = device;
	return r;
}

void tracer_remove(int cpu)
{
	if (per_cpu(tracers, cpu).device)
		etm_perf_symlink(per_cpu(tracers, cpu).device, false);
}
