/* One CPU's profiling unit: its registers, and a timer that samples the interrupted code. */
#include <asm/irq_regs.h>
#include <asm/sysreg.h>

#include "model.h"

/* The kernel's names for these fields differ between versions. */
#define SCR_USER BIT(0)
#define SCR_KERNEL BIT(1)
#define SCR_CONTEXT BIT(3)
#define SCR_PHYSICAL BIT(4)
#define SCR_TIME BIT(5)

#define FCR_EVENTS BIT(0)
#define FCR_TYPE BIT(1)
#define FCR_LATENCY BIT(2)
#define FCR_NOT_EVENTS BIT(3)
#define FCR_BRANCH BIT(16)
#define FCR_LOAD BIT(17)
#define FCR_STORE BIT(18)

#define LIMIT_ENABLE BIT(0)
#define LIMIT_ADDRESS GENMASK_ULL(63, 12)

#define BSR_COLLISION BIT(16)
#define BSR_SERVICE BIT(17)
#define BSR_DATA_LOSS BIT(19)
#define BSR_FULL 1
#define BSR_TRANSLATION_FAULT (0x24UL << 26 | 7)

#define IDR_FILTERS 7
#define IDR_DATA_SOURCE BIT(4)
#define IDR_NOT_EVENTS BIT(6)
#define IDR_INTERVAL_1024 (4 << 8)
#define IDR_MAX_RECORD (ilog2(MAX_RECORD) << 12)
#define IDR_COUNT_12_BITS (2 << 16)

#define REG_PMSNEVFR sys_reg(3, 0, 9, 9, 1)

/* Any faster, and an emulated CPU does little but take the timer's interrupt. */
#define MIN_TICK_US 100U

DEFINE_PER_CPU(struct unit, units) = { .quota = ATOMIC64_INIT(-1) };

bool unit_enabled(const struct unit *unit)
{
	return unit->irq && unit->regs.pmscr & (SCR_USER | SCR_KERNEL) &&
	       unit->regs.pmblimitr & LIMIT_ENABLE;
}

static bool unit_has_room(const struct unit *unit)
{
	return unit->ring &&
	       unit->regs.pmbptr + MAX_RECORD <= (unit->regs.pmblimitr & LIMIT_ADDRESS);
}

static bool unit_can_sample(struct unit *unit, bool user)
{
	return unit_enabled(unit) && unit->regs.pmscr & (user ? SCR_USER : SCR_KERNEL) &&
	       !(unit->regs.pmbsr & BSR_SERVICE) && unit_has_room(unit) &&
	       !READ_ONCE(knobs.pause) && atomic64_read(&unit->quota) != 0;
}

static bool filters_pass(const struct registers *regs, const struct operation *op)
{
	static const u64 type_bits[] = {
		[OP_LOAD] = FCR_LOAD,
		[OP_STORE] = FCR_STORE,
		[OP_BRANCH] = FCR_BRANCH,
	};

	if (regs->pmsfcr & FCR_TYPE && !(regs->pmsfcr & type_bits[op->type]))
		return false;
	if (regs->pmsfcr & FCR_EVENTS && (op->events & regs->pmsevfr) != regs->pmsevfr)
		return false;
	if (regs->pmsfcr & FCR_NOT_EVENTS && op->events & regs->pmsnevfr)
		return false;
	return !(regs->pmsfcr & FCR_LATENCY) || op->latency >= regs->pmslatfr;
}

static bool unit_take_injection(struct unit *unit, enum injection kind)
{
	if (!test_bit(kind, &unit->pending))
		return false;
	clear_bit(kind, &unit->pending);
	unit->count.injected[kind]++;
	return true;
}

static void unit_store(struct unit *unit, const u8 *bytes, size_t size)
{
	memcpy((void *)unit->regs.pmbptr, bytes, size);
	unit->regs.pmbptr += size;
	unit->count.bytes += size;
	ring_advance(unit->ring, unit->regs.pmbptr);
}

static void unit_interrupt(struct unit *unit, u64 syndrome)
{
	unit->regs.pmbsr |= BSR_SERVICE | syndrome;
	board_irq_raise(unit->irq);
}

static void unit_emit(struct unit *unit, const struct sample *sample)
{
	u8 bytes[MAX_RECORD];
	size_t cut, size = record_encode(bytes, sample, &cut);

	/* A collision raises no interrupt; the driver finds it at the next one. */
	if (unit_take_injection(unit, INJECT_COLLISION))
		unit->regs.pmbsr |= BSR_COLLISION;

	if (unit_take_injection(unit, INJECT_LOSS)) {
		unit_store(unit, bytes, cut);
		unit_interrupt(unit, BSR_FULL | BSR_DATA_LOSS);
		return;
	}

	unit_store(unit, bytes, size);
	unit->count.records++;
	atomic64_dec_if_positive(&unit->quota);

	if (unit_take_injection(unit, INJECT_FAULT))
		unit_interrupt(unit, BSR_TRANSLATION_FAULT);
	else if (!unit_has_room(unit))
		unit_interrupt(unit, BSR_FULL);
}

static void unit_sample(struct unit *unit, const struct pt_regs *at)
{
	struct sample sample = {
		.op = operation_pick(unit->count.operations++),
		.pc = at->pc,
		.user = user_mode(at),
		.serial = unit->count.records + 1,
		.with_context = unit->regs.pmscr & SCR_CONTEXT && READ_ONCE(knobs.context),
		.with_physical = unit->regs.pmscr & SCR_PHYSICAL,
		.with_time = unit->regs.pmscr & SCR_TIME,
	};

	if (filters_pass(&unit->regs, sample.op))
		unit_emit(unit, &sample);
}

static ktime_t tick_length(void)
{
	return ns_to_ktime((u64)max(READ_ONCE(knobs.tick_us), MIN_TICK_US) * NSEC_PER_USEC);
}

static enum hrtimer_restart unit_tick(struct hrtimer *timer)
{
	struct unit *unit = container_of(timer, struct unit, timer);
	const struct pt_regs *at = get_irq_regs();

	for (unsigned int n = READ_ONCE(knobs.burst); at && n > 0; n--) {
		if (!unit_can_sample(unit, user_mode(at)))
			break;
		unit_sample(unit, at);
	}

	/* The timer lapses here and not at each stop, so that short runs are sampled too. */
	if (!unit_enabled(unit))
		return HRTIMER_NORESTART;
	hrtimer_forward_now(timer, tick_length());
	return HRTIMER_RESTART;
}

void units_init(void)
{
	int cpu;

	for_each_possible_cpu (cpu) {
		struct hrtimer *timer = &per_cpu(units, cpu).timer;

		hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
		timer->function = unit_tick;
	}
}

u64 unit_read(u32 reg)
{
	const struct registers *regs = &this_cpu_ptr(&units)->regs;

	switch (reg) {
	case SYS_PMBPTR_EL1:
		return regs->pmbptr;
	case SYS_PMBLIMITR_EL1:
		return regs->pmblimitr;
	case SYS_PMBSR_EL1:
		return regs->pmbsr;
	case SYS_PMSIDR_EL1:
		return IDR_FILTERS | IDR_DATA_SOURCE | IDR_INTERVAL_1024 | IDR_MAX_RECORD |
		       IDR_COUNT_12_BITS | (knobs.version >= 3 ? IDR_NOT_EVENTS : 0);
	default:
		return 0;
	}
}

static void unit_set_control(struct unit *unit, u64 value)
{
	unit->regs.pmscr = value;
	if (value)
		unit->last_pmscr = value;
	if (unit_enabled(unit) && !hrtimer_active(&unit->timer))
		hrtimer_start(&unit->timer, tick_length(), HRTIMER_MODE_REL_PINNED_HARD);
}

static void unit_set_pointer(struct unit *unit, u64 address)
{
	unit->regs.pmbptr = address;
	unit->ring = ring_find(address);
	if (unit->ring)
		unit->count.padding += ring_advance(unit->ring, address);
}

void unit_write(u32 reg, u64 value)
{
	struct unit *unit = this_cpu_ptr(&units);

	switch (reg) {
	case SYS_PMSCR_EL1:
		unit_set_control(unit, value);
		break;
	case SYS_PMBPTR_EL1:
		unit_set_pointer(unit, value);
		break;
	case SYS_PMBLIMITR_EL1:
		unit->regs.pmblimitr = value;
		break;
	case SYS_PMBSR_EL1:
		unit->regs.pmbsr = value;
		break;
	case SYS_PMSIRR_EL1:
		unit->regs.pmsirr = value;
		break;
	case SYS_PMSFCR_EL1:
		unit->regs.pmsfcr = value;
		break;
	case SYS_PMSEVFR_EL1:
		unit->regs.pmsevfr = value;
		break;
	case REG_PMSNEVFR:
		unit->regs.pmsnevfr = value;
		break;
	case SYS_PMSLATFR_EL1:
		unit->regs.pmslatfr = value;
		break;
	}
}

void unit_irq_unmask(int irq)
{
	this_cpu_ptr(&units)->irq = irq;
}

/* The CPU is going offline or the module away; the timer must not outlive either. */
void unit_irq_mask(void)
{
	struct unit *unit = this_cpu_ptr(&units);

	WRITE_ONCE(unit->irq, 0);
	hrtimer_cancel(&unit->timer);
}
