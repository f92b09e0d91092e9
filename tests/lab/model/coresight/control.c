/* The tests' side of the model: knobs as module parameters, and the rest in debugfs. */
#include <linux/bitops.h>
#include <linux/cpu.h>
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>

#include "model.h"

#define A64_RET 0xd65f03c0
#define FUNCTION_MAX 64 /* instructions */

struct knobs knobs = { .context = true, .legacy_ids = true };

module_param_named(buffer_size, knobs.buffer_size, uint, 0444);
module_param_named(context, knobs.context, bool, 0444);
module_param_named(legacy_ids, knobs.legacy_ids, bool, 0444);
module_param_named(wrap_loss, knobs.wrap_loss, bool, 0444);

static const char *const sink_names[] = {
	[SINK_ETR] = "etr",
	[SINK_ETF] = "etf",
	[SINK_TRBE] = "trbe",
};

static struct dentry *directory;

static int sink_set(const char *text, const struct kernel_param *param)
{
	int kind = sysfs_match_string(sink_names, text);

	if (kind < 0)
		return kind;
	knobs.sink = kind;
	return 0;
}

static int sink_get(char *out, const struct kernel_param *param)
{
	return sysfs_emit(out, "%s\n", sink_names[knobs.sink]);
}

static const struct kernel_param_ops sink_parameter = { .set = sink_set, .get = sink_get };
module_param_cb(sink, &sink_parameter, NULL, 0444);

static void copy_tracer(void *copy)
{
	*(struct tracer *)copy = *this_cpu_ptr(&tracers);
}

static void show_filter(struct seq_file *out, const struct etm_filter *filter)
{
	if (filter->type == ETM_ADDR_TYPE_RANGE)
		seq_printf(out, "[\"filter\", %lu, %lu]", filter->start_addr, filter->stop_addr);
	else if (filter->type == ETM_ADDR_TYPE_START)
		seq_printf(out, "[\"start\", %lu]", filter->start_addr);
	else
		seq_printf(out, "[\"stop\", %lu]", filter->stop_addr);
}

static void show_tracer(struct seq_file *out, int cpu, const struct tracer *tracer)
{
	const struct settings *settings = &tracer->settings;

	seq_printf(out, "{\"cpu\": %d, \"enabled\": %d, \"starts\": %llu, \"refusals\": %llu", cpu,
		   tracer->enabled, tracer->starts, tracer->refusals);
	seq_printf(out, ", \"bytes\": %llu, \"blocks\": %llu, \"missed\": %llu", tracer->bytes,
		   tracer->blocks, tracer->missed);
	seq_printf(out, ", \"config\": %llu, \"config2\": %llu, \"cycle_threshold\": %u",
		   settings->config, settings->config2, settings->cycle_threshold);
	seq_printf(out, ", \"exclude_user\": %d, \"exclude_kernel\": %d, \"trace_id\": %u",
		   settings->exclude_user, settings->exclude_kernel, settings->trace_id);
	seq_puts(out, ", \"filters\": [");
	for (unsigned int i = 0; i < settings->filters.nr_filters; i++) {
		seq_puts(out, i ? ", " : "");
		show_filter(out, &settings->filters.etm_filter[i]);
	}
	seq_puts(out, "]}\n");
}

static int state_show(struct seq_file *out, void *unused)
{
	struct tracer copy;
	int cpu;

	cpus_read_lock();
	for_each_possible_cpu (cpu) {
		if (smp_call_function_single(cpu, copy_tracer, &copy, true) < 0)
			copy = per_cpu(tracers, cpu);
		show_tracer(out, cpu, &copy);
	}
	cpus_read_unlock();
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(state);

/* The name, the address, and the instructions as they are now, up to the first return. */
static void show_function(struct seq_file *out, const char *name, const u32 *code)
{
	seq_printf(out, "%s %lx", name, (unsigned long)code);
	for (int i = 0; i < FUNCTION_MAX && (i == 0 || code[i - 1] != A64_RET); i++)
		seq_printf(out, " %x", code[i]);
	seq_putc(out, '\n');
}

static int code_show(struct seq_file *out, void *unused)
{
	show_function(out, "model_walk", (const u32 *)model_walk);
	show_function(out, "model_leaf", (const u32 *)model_leaf);
	/* It is exported, and has no branch before its return. */
	show_function(out, "__sw_hweight32", (const u32 *)__sw_hweight32);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(code);

static const struct file_operations feed_fops = { .owner = THIS_MODULE, .write = feed_write };
DEFINE_DEBUGFS_ATTRIBUTE(together_fops, NULL, feed_set_together, "%llu\n");

void control_start(void)
{
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("state", 0400, directory, NULL, &state_fops);
	debugfs_create_file("code", 0400, directory, NULL, &code_fops);
	debugfs_create_file("feed", 0200, directory, NULL, &feed_fops);
	debugfs_create_file_unsafe("together", 0200, directory, NULL, &together_fops);
}

void control_stop(void)
{
	debugfs_remove_recursive(directory);
}
