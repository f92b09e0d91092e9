/*
 * The sink that all CPUs share, as an ETR or an ETF. Frames go to a circular buffer of its own,
 * which is copied to the ring of the last event to stop.
 */
#include <linux/sizes.h>
#include <linux/vmalloc.h>

#include "model.h"

#define ETR_DEFAULT_SIZE SZ_1M
#define ETF_DEFAULT_SIZE SZ_32K

static DEFINE_RAW_SPINLOCK(lock);

static struct {
	u8 *memory;
	size_t capacity;
	size_t size; /* the part of the memory that is in use */
	u64 written;
	struct formatter formatter;
	unsigned int users;
	pid_t owner;
} tmc;

static void store_frame(const u8 *frame)
{
	memcpy(tmc.memory + tmc.written % tmc.size, frame, FRAME_SIZE);
	tmc.written += FRAME_SIZE;
}

void tmc_write(u8 id, const u8 *data, size_t size)
{
	raw_spin_lock(&lock);
	formatter_write(&tmc.formatter, id, data, size);
	raw_spin_unlock(&lock);
}

/* The memory only grows, so no event's end can take it from the others. */
static bool reserve(size_t size)
{
	unsigned long flags;
	u8 *memory;

	if (size <= READ_ONCE(tmc.capacity))
		return true;
	memory = vmalloc(size);
	if (!memory)
		return false;
	raw_spin_lock_irqsave(&lock, flags);
	if (size > tmc.capacity) {
		if (tmc.users)
			memcpy(memory, tmc.memory, tmc.size);
		swap(memory, tmc.memory);
		tmc.capacity = size;
	}
	raw_spin_unlock_irqrestore(&lock, flags);
	vfree(memory);
	return true;
}

static void *tmc_alloc(struct coresight_device *device, struct perf_event *event, void **pages,
		       int n_pages, bool overwrite)
{
	struct ring *ring = ring_new(event, pages, n_pages, overwrite);

	if (!ring)
		return NULL;
	ring->hardware_size = PAGE_ALIGN((size_t)READ_ONCE(knobs.buffer_size));
	if (knobs.sink == SINK_ETR)
		ring->hardware_size = max(ring->hardware_size, ring->size);
	if (reserve(ring->hardware_size))
		return ring;
	ring_free(ring);
	return NULL;
}

static int tmc_enable(struct coresight_device *device, enum cs_mode mode, void *handle)
{
	const struct ring *ring;
	int r = 0;

	if (mode != CS_MODE_PERF)
		return -EOPNOTSUPP;
	ring = etm_perf_sink_config(handle);
	raw_spin_lock(&lock);
	if (!tmc.users) {
		tmc.owner = ring->owner;
		tmc.size = ring->hardware_size;
		tmc.written = 0;
		tmc.formatter = (struct formatter){ .emit = store_frame };
	}
	if (tmc.owner == ring->owner) {
		tmc.users++;
		this_cpu_ptr(&tracers)->handle = handle;
	} else {
		this_cpu_ptr(&tracers)->refusals++;
		r = -EBUSY;
	}
	raw_spin_unlock(&lock);
	return r;
}

static int tmc_disable(struct coresight_device *device)
{
	int r;

	raw_spin_lock(&lock);
	r = --tmc.users ? -EBUSY : 0;
	raw_spin_unlock(&lock);
	return r;
}

static void put_barrier(u8 *frame)
{
	for (int i = 0; i < FRAME_SIZE; i++)
		frame[i] = i % 4 == 3 ? 0x7f : 0xff;
}

static size_t drain(struct perf_output_handle *handle, const struct ring *ring)
{
	size_t size, start, first;

	formatter_flush(&tmc.formatter);
	size = min_t(u64, tmc.written, tmc.size);
	if (!ring->overwrite)
		size = min(size, round_down(handle->size, FRAME_SIZE));
	start = (tmc.written - size) % tmc.size;
	if (size < tmc.written) {
		put_barrier(tmc.memory + start);
		if (!ring->overwrite)
			perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
	}

	first = min(size, tmc.size - start);
	ring_write(ring, handle->head, tmc.memory + start, first);
	ring_write(ring, handle->head + first, tmc.memory, size - first);
	if (ring->overwrite)
		handle->head += size;
	tmc.written = 0;
	/* The data must be visible before the head. */
	smp_wmb();
	return size;
}

static unsigned long tmc_update(struct coresight_device *device, struct perf_output_handle *handle,
				void *ring)
{
	size_t size;

	raw_spin_lock(&lock);
	size = tmc.users == 1 ? drain(handle, ring) : 0;
	raw_spin_unlock(&lock);
	return size;
}

static const struct coresight_ops_sink sink_operations = {
	.enable = tmc_enable,
	.disable = tmc_disable,
	.alloc_buffer = tmc_alloc,
	.free_buffer = ring_free,
	.update_buffer = tmc_update,
};

static const struct coresight_ops operations = { .sink_ops = &sink_operations };

static ssize_t buffer_size_show(struct device *device, struct device_attribute *attr, char *out)
{
	return sysfs_emit(out, "%#x\n", knobs.buffer_size);
}

static ssize_t buffer_size_store(struct device *device, struct device_attribute *attr,
				 const char *text, size_t length)
{
	unsigned int size;

	if (kstrtouint(text, 0, &size) < 0 || !PAGE_ALIGNED(size))
		return -EINVAL;
	WRITE_ONCE(knobs.buffer_size, size);
	return length;
}
static DEVICE_ATTR_RW(buffer_size);

static struct attribute *etr_attrs[] = { &dev_attr_buffer_size.attr, NULL };
ATTRIBUTE_GROUPS(etr);

struct coresight_device *tmc_add(void)
{
	bool etr = knobs.sink == SINK_ETR;
	struct coresight_desc desc = {
		.name = etr ? "tmc_etr0" : "tmc_etf0",
		.type = CORESIGHT_DEV_TYPE_SINK,
		.subtype.sink_subtype =
			etr ? CORESIGHT_DEV_SUBTYPE_SINK_SYSMEM : CORESIGHT_DEV_SUBTYPE_SINK_BUFFER,
		.ops = &operations,
		.groups = etr ? etr_groups : NULL,
	};

	if (!knobs.buffer_size)
		knobs.buffer_size = etr ? ETR_DEFAULT_SIZE : ETF_DEFAULT_SIZE;
	return board_add(&desc, NULL, 0);
}

void tmc_release(void)
{
	vfree(tmc.memory);
}
