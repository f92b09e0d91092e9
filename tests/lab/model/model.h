/*
 * A model of the SPE hardware, for the kernel's own driver to run on. For an emulated guest only.
 *
 * Each CPU has a unit. Only that CPU changes it, with interrupts off, except for its atomics.
 */
#pragma once

#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/percpu.h>
#include <linux/platform_device.h>

#define MAX_RECORD 64

enum injection {
	INJECT_LOSS,
	INJECT_COLLISION,
	INJECT_FAULT,
	N_INJECTIONS
};

struct knobs {
	unsigned int tick_us;
	unsigned int burst;
	unsigned int version;
	bool padded;
	bool context;
	bool pause;
	bool mix;
};

struct registers {
	u64 pmscr, pmsirr, pmsfcr, pmsevfr, pmsnevfr, pmslatfr;
	u64 pmbptr, pmblimitr, pmbsr;
};

struct counters {
	u64 operations; /* sampled, before the filters */
	u64 records;	/* whole ones; also the last serial number */
	u64 bytes;
	u64 padding;
	u64 injected[N_INJECTIONS];
};

struct unit {
	struct registers regs;
	u64 last_pmscr; /* the driver clears PMSCR at each stop */
	struct counters count;
	struct ring *ring;     /* valid while the buffer is enabled */
	int irq;	       /* 0 while masked */
	atomic64_t quota;      /* negative for none */
	unsigned long pending; /* a bit for each enum injection */
	struct hrtimer timer;
};

enum operation_type {
	OP_OTHER,
	OP_LOAD,
	OP_STORE,
	OP_BRANCH
};

struct operation {
	enum operation_type type;
	u8 subclass;
	u16 events;
	u16 latency;
	u8 source;
};

struct sample {
	const struct operation *op;
	u64 pc;
	bool user;
	u64 serial;
	bool with_context, with_physical, with_time;
};

/* board.c: the devices and their interrupts. */
int board_plug(struct platform_driver *driver);
void board_unplug(struct platform_driver *driver);
int board_irq(const struct platform_device *device);
int board_irq_cpus(int irq, struct cpumask *ret);
int board_irq_connect(int irq, irq_handler_t handler, void __percpu *cookies);
void board_irq_raise(int irq);

/* control.c: what tests see and set. */
extern struct knobs knobs;
void control_start(void);
void control_stop(void);

/* record.c: what is sampled, and its bytes. */
const struct operation *operation_pick(u64 index);
/* Writes up to MAX_RECORD bytes. ret_cut gets a length that ends inside the serial number. */
size_t record_encode(u8 *out, const struct sample *sample, size_t *ret_cut);

/* ring.c: the buffers that the driver maps. */
void *ring_map(struct page **pages, unsigned int n_pages, unsigned long flags, pgprot_t prot);
void ring_unmap(const void *base);
struct ring *ring_find(u64 address);
/* Moves the write position forward to address; returns the bytes passed over. */
u64 ring_advance(struct ring *ring, u64 address);

/* unit.c: the registers and the sampling. All but units_init() act on the calling CPU. */
DECLARE_PER_CPU(struct unit, units);
void units_init(void);
bool unit_enabled(const struct unit *unit);
u64 unit_read(u32 reg);
void unit_write(u32 reg, u64 value);
void unit_irq_unmask(int irq);
void unit_irq_mask(void);
