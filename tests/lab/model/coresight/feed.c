/* Takes encoded blocks from a process, and has its CPU's tracer trace them as that process's. */
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "model.h"

#define FINISHED ULONG_MAX

/* These CPUs keep in step, so that their trace interleaves however the host schedules them. */
static unsigned long together;
static DEFINE_PER_CPU(unsigned long, progress);

int feed_set_together(void *unused, u64 cpus)
{
	int cpu;

	if (cpus & ~cpumask_bits(cpu_online_mask)[0])
		return -EINVAL;
	for_each_possible_cpu (cpu)
		per_cpu(progress, cpu) = 0;
	WRITE_ONCE(together, cpus);
	return 0;
}

/* Spins, because sleeping would stop a task's or a cgroup's event. */
static int keep_step(int own, unsigned long step)
{
	unsigned long cpus = READ_ONCE(together);
	int cpu;

	if (own >= BITS_PER_LONG || !test_bit(own, &cpus))
		return 0;
	WRITE_ONCE(per_cpu(progress, own), step);
	for_each_set_bit (cpu, &cpus, BITS_PER_LONG) {
		while (READ_ONCE(per_cpu(progress, cpu)) < step) {
			if (signal_pending(current))
				return -EINTR;
			cond_resched();
		}
	}
	return 0;
}

static int feed(const u8 *data, size_t size)
{
	int cpu = raw_smp_processor_id(), r = 0;

	for (unsigned long step = 1; size; step++) {
		const struct block *block = (const void *)data;

		if (size < sizeof(*block) ||
		    block->size > min_t(size_t, size - sizeof(*block), BLOCK_MAX))
			r = -EINVAL;
		else
			r = keep_step(cpu, step);
		if (r < 0)
			break;
		tracer_trace(block);
		data += sizeof(*block) + block->size;
		size -= sizeof(*block) + block->size;
	}
	WRITE_ONCE(per_cpu(progress, cpu), FINISHED);
	return r;
}

/* Takes whole blocks. Copying them first keeps page faults from splitting the trace. */
ssize_t feed_write(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	u8 *data = vmemdup_user(from, size);
	int r;

	if (IS_ERR(data))
		return PTR_ERR(data);
	r = feed(data, size);
	kvfree(data);
	return r < 0 ? r : size;
}
