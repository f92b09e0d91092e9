/* A sink for each CPU, as TRBE: raw trace goes straight to the ring, and stops at the ring's end.
 */
#include "model.h"

#define IGNORE_PACKET 0x70
#define MIN_PAGES 2

/* Bytes written in the open transaction. */
static DEFINE_PER_CPU(size_t, used);

static void begin(struct perf_output_handle *handle)
{
	perf_aux_output_flag(handle, PERF_AUX_FLAG_CORESIGHT_FORMAT_RAW);
	this_cpu_write(used, 0);
}

static void put(struct perf_output_handle *handle, const u8 *data, size_t size)
{
	ring_write(etm_perf_sink_config(handle), handle->head + this_cpu_read(used), data, size);
	this_cpu_add(used, size);
}

static unsigned long trbe_update(struct coresight_device *device, struct perf_output_handle *handle,
				 void *config)
{
	const struct ring *ring = config;
	size_t size = this_cpu_xchg(used, 0);

	if (ring->overwrite)
		handle->head += size;
	/* The data must be visible before the head. */
	smp_wmb();
	return size;
}

/* The interrupt at the ring's end. */
static void wrap(struct tracer *tracer)
{
	struct perf_output_handle *handle = tracer->handle;
	struct perf_event *event = handle->event;

	perf_aux_output_flag(handle, PERF_AUX_FLAG_COLLISION);
	perf_aux_output_end(handle,
			    trbe_update(tracer->sink, handle, etm_perf_sink_config(handle)));
	if (perf_aux_output_begin(handle, event))
		begin(handle);
	else
		tracer->enabled = false;
}

/* Unless wrap_loss is set, padding moves a block past the ring's end, so that none is lost. */
void trbe_write(struct tracer *tracer, const u8 *data, size_t size)
{
	static const u8 padding = IGNORE_PACKET;
	struct perf_output_handle *handle = tracer->handle;
	const struct ring *ring = etm_perf_sink_config(handle);
	size_t room = ring->size - handle->head % ring->size - this_cpu_read(used);
	size_t needed = size <= room ? size : room + size;

	if (!ring->overwrite && this_cpu_read(used) + needed > handle->size) {
		tracer_truncate(tracer);
	} else if (size <= room) {
		put(handle, data, size);
		if (size == room)
			wrap(tracer);
	} else if (knobs.wrap_loss) {
		put(handle, data, room);
		wrap(tracer);
		tracer->interrupted = true;
	} else {
		while (room--)
			put(handle, &padding, 1);
		wrap(tracer);
		if (tracer->enabled)
			put(handle, data, size);
	}
}

static void *trbe_alloc(struct coresight_device *device, struct perf_event *event, void **pages,
			int n_pages, bool overwrite)
{
	return n_pages < MIN_PAGES ? NULL : ring_new(event, pages, n_pages, overwrite);
}

static int trbe_enable(struct coresight_device *device, enum cs_mode mode, void *handle)
{
	if (mode != CS_MODE_PERF)
		return -EOPNOTSUPP;
	this_cpu_ptr(&tracers)->handle = handle;
	begin(handle);
	return 0;
}

static int trbe_disable(struct coresight_device *device)
{
	return 0;
}

static const struct coresight_ops_sink sink_operations = {
	.enable = trbe_enable,
	.disable = trbe_disable,
	.alloc_buffer = trbe_alloc,
	.free_buffer = ring_free,
	.update_buffer = trbe_update,
};

static const struct coresight_ops operations = { .sink_ops = &sink_operations };

struct coresight_device *trbe_add(int cpu)
{
	char name[16];
	struct coresight_desc desc = {
		.name = name,
		.type = CORESIGHT_DEV_TYPE_SINK,
		.subtype.sink_subtype = CORESIGHT_DEV_SUBTYPE_SINK_PERCPU_SYSMEM,
		.ops = &operations,
	};
	struct coresight_device *device;

	snprintf(name, sizeof(name), "trbe%d", cpu);
	device = board_add(&desc, NULL, 0);
	if (!IS_ERR(device))
		coresight_set_percpu_sink(cpu, device);
	return device;
}
