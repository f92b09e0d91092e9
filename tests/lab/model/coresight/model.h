/*
 * Modelled CoreSight tracers and sinks, registered with the kernel's own CoreSight core.
 * For an emulated guest only. A tracer's state changes on its own CPU, with interrupts off.
 */
#pragma once

#include <linux/coresight.h>
#include <linux/version.h>

/* From Debian's linux-source package, by way of the lab's cache. */
#include <coresight/coresight-etm-perf.h>

/* Of the lab's two kernels, only 6.12 allocates trace ids and keeps lists of connections. */
#define NEW_CORE (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0))

#if NEW_CORE
#include <coresight/coresight-trace-id.h>
#endif

#define legacy_trace_id(cpu) (0x10 + 2 * (cpu))

#define SYNC_PERIOD 4096
/* Leaves room in a sync period for the packets that the tracer adds. */
#define BLOCK_MAX 4000
#define FRAME_SIZE 16

enum sink_kind {
	SINK_ETR,
	SINK_ETF,
	SINK_TRBE,
};

struct knobs {
	enum sink_kind sink;
	unsigned int buffer_size;
	bool context, legacy_ids, wrap_loss;
};

extern struct knobs knobs;

enum {
	BLOCK_FIRST = 1,    /* does not follow on from the block before */
	BLOCK_KERNEL = 2,   /* ran in the kernel */
	BLOCK_OVERFLOW = 4, /* is lost, and an overflow packet takes its place */
	BLOCK_TRUNCATE = 8, /* is lost, and the transaction ends as TRUNCATED */
};

/* The atoms and addresses between two sync sequences, as etm_encoder.py writes them. */
struct block {
	u64 address;
	u32 instructions;
	u16 size, flags;
	u8 packets[];
} __packed;

/* What the last start asked for. It outlasts a stop. */
struct settings {
	u64 config, config2;
	bool exclude_user, exclude_kernel;
	bool context_id, vmid, timestamps;
	unsigned int cycle_threshold; /* 0 without cycle counts */
	u8 trace_id;
	struct etm_filters filters;
};

struct tracer {
	struct coresight_device *device, *sink;
	struct perf_output_handle *handle; /* the core's, as given to the sink */
	struct settings settings;
	bool enabled;
	bool interrupted; /* the next block needs a Trace On packet */
	u64 starts, refusals, bytes, blocks, missed;
};

DECLARE_PER_CPU(struct tracer, tracers);

/* board.c. The board removes its devices when the module goes. */
struct coresight_device *board_add(struct coresight_desc *desc, struct coresight_device *output,
				   int port);

/* control.c */
void control_start(void);
void control_stop(void);

/* feed.c */
ssize_t feed_write(struct file *file, const char __user *from, size_t size, loff_t *offset);
int feed_set_together(void *unused, u64 cpus);

/* frames.c. Start from a zeroed formatter with emit set. */
struct formatter {
	void (*emit)(const u8 *frame);
	u8 frame[FRAME_SIZE];
	unsigned int used;
	bool started; /* has taken data since the last flush */
};

void formatter_write(struct formatter *formatter, u8 id, const u8 *data, size_t size);
void formatter_flush(struct formatter *formatter);

/* kernel_path.S */
void model_walk(unsigned long rounds, unsigned int (*function)(unsigned int));
void model_leaf(void);

/* packets.c. Each returns the number of bytes that it wrote, at most SYNC_PERIOD. */
size_t packets_for_block(u8 *out, const struct tracer *tracer, const struct block *block);
size_t packets_for_overflow(u8 *out);

/* registers.c */
extern const struct attribute_group *register_groups[];

/* ring.c: an event's AUX pages. */
struct ring {
	void **pages;
	size_t size;
	bool overwrite;
	pid_t owner;
	size_t hardware_size; /* of a shared sink's own buffer, when this event starts it */
};

struct ring *ring_new(struct perf_event *event, void **pages, int n_pages, bool overwrite);
void ring_free(void *ring);
void ring_write(const struct ring *ring, u64 position, const u8 *data, size_t size);

/* tmc.c */
struct coresight_device *tmc_add(void);
void tmc_write(u8 id, const u8 *data, size_t size);
void tmc_release(void);

/* tracer.c */
int tracer_add(int cpu, struct coresight_device *sink);
void tracer_remove(int cpu);
void tracer_trace(const struct block *block);
void tracer_truncate(struct tracer *tracer);

/* trbe.c */
struct coresight_device *trbe_add(int cpu);
void trbe_write(struct tracer *tracer, const u8 *data, size_t size);
