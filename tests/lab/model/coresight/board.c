/* The module's entry points, and the devices and wiring that firmware would describe. */
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/slab.h>

#include "model.h"

struct component {
	struct list_head link;
	struct fwnode_handle node;
	struct platform_device *parent;
	struct coresight_device *device;
};

/* Newest first, so that tracers go before their sinks. */
static LIST_HEAD(components);

/* The core pins a path's modules through the drivers of its devices' parents. */
static struct platform_driver driver = { .driver.name = KBUILD_MODNAME };

/* The core only compares nodes. */
static const struct fwnode_operations no_operations;

static int connect(struct coresight_desc *desc, struct coresight_device *output, int port)
{
#if NEW_CORE
	struct coresight_connection wire = { .dest_port = port, .dest_fwnode = output->dev.fwnode };

	return PTR_ERR_OR_ZERO(coresight_add_out_conn(desc->dev, desc->pdata, &wire));
#else
	struct coresight_connection *wire = devm_kzalloc(desc->dev, sizeof(*wire), GFP_KERNEL);

	if (!wire)
		return -ENOMEM;
	wire->child_port = port;
	wire->child_fwnode = output->dev.fwnode;
	desc->pdata->conns = wire;
	desc->pdata->nr_outport = 1;
	return 0;
#endif
}

static struct component *component_new(void)
{
	struct platform_device_info info = { .name = KBUILD_MODNAME, .id = PLATFORM_DEVID_AUTO };
	struct component *component = kzalloc(sizeof(*component), GFP_KERNEL);

	if (!component)
		return NULL;
	fwnode_init(&component->node, &no_operations);
	info.fwnode = &component->node;
	component->parent = platform_device_register_full(&info);
	if (IS_ERR(component->parent)) {
		kfree(component);
		return NULL;
	}
	list_add(&component->link, &components);
	return component;
}

struct coresight_device *board_add(struct coresight_desc *desc, struct coresight_device *output,
				   int port)
{
	struct component *component = component_new();

	if (!component)
		return ERR_PTR(-ENOMEM);
	desc->dev = &component->parent->dev;
	desc->pdata = devm_kzalloc(desc->dev, sizeof(*desc->pdata), GFP_KERNEL);
	if (!desc->pdata || (output && connect(desc, output, port) < 0))
		return ERR_PTR(-ENOMEM);
	component->device = coresight_register(desc);
	return component->device;
}

/* Makes the core hand out ids that cannot be computed from CPU numbers. */
static int take_legacy_ids(struct coresight_device *sink)
{
#if NEW_CORE
	int cpu;

	for_each_possible_cpu (cpu)
		set_bit(legacy_trace_id(cpu), sink->perf_sink_id_map.used_ids);
	/* The core frees every id once the sink has no user left. */
	coresight_trace_id_perf_start(&sink->perf_sink_id_map);
	return 0;
#else
	return -EOPNOTSUPP;
#endif
}

static int populate(void)
{
	struct coresight_device *sink = NULL;
	int cpu, r;

	for_each_possible_cpu (cpu) {
		if (knobs.sink == SINK_TRBE || !sink) {
			sink = knobs.sink == SINK_TRBE ? trbe_add(cpu) : tmc_add();
			if (IS_ERR(sink))
				return PTR_ERR(sink);
			r = knobs.legacy_ids ? 0 : take_legacy_ids(sink);
			if (r < 0)
				return r;
		}
		r = tracer_add(cpu, sink);
		if (r < 0)
			return r;
	}
	return 0;
}

static void clear(void)
{
	struct component *component, *next;
	int cpu;

	for_each_possible_cpu (cpu) {
		tracer_remove(cpu);
		coresight_set_percpu_sink(cpu, NULL);
	}
	list_for_each_entry_safe (component, next, &components, link) {
		if (!IS_ERR_OR_NULL(component->device))
			coresight_unregister(component->device);
		platform_device_unregister(component->parent);
		kfree(component);
	}
	tmc_release();
	platform_driver_unregister(&driver);
}

static int __init board_load(void)
{
	int r = platform_driver_register(&driver);

	if (r < 0)
		return r;
	r = populate();
	if (r < 0) {
		clear();
		return r;
	}
	control_start();
	return 0;
}

static void __exit board_unload(void)
{
	control_stop();
	clear();
}

module_init(board_load);
module_exit(board_unload);
MODULE_DESCRIPTION("Modelled CoreSight tracers and sinks for an emulated guest");
MODULE_LICENSE("Dual MIT/GPL");
