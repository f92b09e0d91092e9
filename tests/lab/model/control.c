/* The tests' side of the model: knobs as module parameters, and the rest in debugfs. */
#include <linux/cpu.h>
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>

#include "model.h"

struct knobs knobs = { .tick_us = 1000, .burst = 1, .version = 1, .context = true };

module_param_named(tick_us, knobs.tick_us, uint, 0644);
module_param_named(burst, knobs.burst, uint, 0644);
module_param_named(padded, knobs.padded, bool, 0644);
module_param_named(context, knobs.context, bool, 0644);
module_param_named(pause, knobs.pause, bool, 0644);
module_param_named(mix, knobs.mix, bool, 0644);
module_param_named(version, knobs.version, uint, 0444);

static const char *const injection_names[N_INJECTIONS] = {
	[INJECT_LOSS] = "loss",
	[INJECT_COLLISION] = "collision",
	[INJECT_FAULT] = "fault",
};

static struct dentry *directory;
static long quota = -1;

static int quota_set(const char *text, const struct kernel_param *param)
{
	int cpu, r = param_set_long(text, param);

	if (r < 0)
		return r;
	for_each_possible_cpu (cpu)
		atomic64_set(&per_cpu(units, cpu).quota, quota);
	return 0;
}

static const struct kernel_param_ops quota_ops = { .set = quota_set, .get = param_get_long };
module_param_cb(quota, &quota_ops, &quota, 0644);

struct visit {
	struct unit *unit;
	struct unit *copy;
};

/* Runs on the unit's own CPU if that is online, and so falls between two ticks. */
static void visit_unit(int cpu, smp_call_func_t action, struct unit *copy)
{
	struct visit visit = { per_cpu_ptr(&units, cpu), copy };

	cpus_read_lock();
	if (smp_call_function_single(cpu, action, &visit, true) < 0)
		action(&visit);
	cpus_read_unlock();
}

static void copy_unit(void *data)
{
	const struct visit *visit = data;

	*visit->copy = *visit->unit;
}

static void zero_unit(void *data)
{
	const struct visit *visit = data;

	visit->unit->count = (struct counters){ 0 };
	visit->unit->pending = 0;
	visit->unit->regs.pmbsr = 0;
}

static void show_unit(struct seq_file *out, int cpu, const struct unit *unit)
{
	const struct counters *count = &unit->count;
	const struct registers *regs = &unit->regs;

	seq_printf(out, "cpu=%d enabled=%d quota=%lld pending=%lu", cpu, unit_enabled(unit),
		   atomic64_read(&unit->quota), unit->pending);
	seq_printf(out, " operations=%llu records=%llu bytes=%llu padding=%llu", count->operations,
		   count->records, count->bytes, count->padding);
	for (int i = 0; i < N_INJECTIONS; i++)
		seq_printf(out, " %s=%llu", injection_names[i], count->injected[i]);
	seq_printf(out, " pmscr=%#llx pmsirr=%#llx pmsfcr=%#llx", unit->last_pmscr, regs->pmsirr,
		   regs->pmsfcr);
	seq_printf(out, " pmsevfr=%#llx pmsnevfr=%#llx pmslatfr=%#llx pmbsr=%#llx\n", regs->pmsevfr,
		   regs->pmsnevfr, regs->pmslatfr, regs->pmbsr);
}

static int state_show(struct seq_file *out, void *unused)
{
	struct unit copy;
	int cpu;

	for_each_possible_cpu (cpu) {
		visit_unit(cpu, copy_unit, &copy);
		show_unit(out, cpu, &copy);
	}
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(state);

static ssize_t zero_write(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	int cpu;

	for_each_possible_cpu (cpu)
		visit_unit(cpu, zero_unit, NULL);
	return size;
}

/* Takes "CPU KIND". */
static ssize_t inject_write(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	char text[32] = "", name[16];
	unsigned int cpu;
	int kind;

	if (size >= sizeof(text))
		return -EINVAL;
	if (copy_from_user(text, from, size))
		return -EFAULT;
	if (sscanf(text, "%u %15s", &cpu, name) != 2 || cpu >= nr_cpu_ids || !cpu_possible(cpu))
		return -EINVAL;
	kind = match_string(injection_names, N_INJECTIONS, name);
	if (kind < 0)
		return kind;

	set_bit(kind, &per_cpu(units, cpu).pending);
	return size;
}

static const struct file_operations zero_fops = { .owner = THIS_MODULE, .write = zero_write };
static const struct file_operations inject_fops = { .owner = THIS_MODULE, .write = inject_write };

void control_start(void)
{
	directory = debugfs_create_dir("spe_model", NULL);
	debugfs_create_file("state", 0400, directory, NULL, &state_fops);
	debugfs_create_file("zero", 0200, directory, NULL, &zero_fops);
	debugfs_create_file("inject", 0200, directory, NULL, &inject_fops);
}

void control_stop(void)
{
	debugfs_remove_recursive(directory);
}
