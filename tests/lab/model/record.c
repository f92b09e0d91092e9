/* The operations that the model pretends to have sampled, and their encoding as SPE records. */
#include <asm/arch_timer.h>
#include <asm/virt.h>
#include <linux/sched.h>

#include "model.h"

enum header {
	HEADER_END = 0x01,
	HEADER_SOURCE = 0x43,
	HEADER_OTHER = 0x48,
	HEADER_MEMORY = 0x49,
	HEADER_BRANCH = 0x4a,
	HEADER_EVENTS = 0x52,
	HEADER_CONTEXT_EL1 = 0x64,
	HEADER_CONTEXT_EL2 = 0x65,
	HEADER_TIMESTAMP = 0x71,
	HEADER_TOTAL_LATENCY = 0x98,
	HEADER_ISSUE_LATENCY = 0x99,
	HEADER_TRANSLATION_LATENCY = 0x9a,
	HEADER_PC = 0xb0,
	HEADER_TARGET = 0xb1,
	HEADER_VIRTUAL = 0xb2,
	HEADER_PHYSICAL = 0xb3,
};

enum event {
	RETIRED = BIT(1),
	L1D_ACCESS = BIT(2),
	L1D_REFILL = BIT(3),
	TLB_ACCESS = BIT(4),
	TLB_WALK = BIT(5),
	NOT_TAKEN = BIT(6),
	MISPREDICTED = BIT(7),
	LLC_ACCESS = BIT(8),
	LLC_MISS = BIT(9),
	REMOTE = BIT(10),

	L1_HIT = RETIRED | L1D_ACCESS | TLB_ACCESS,
	L1_MISS = L1_HIT | L1D_REFILL,
	ALL_MISS = L1_MISS | LLC_ACCESS | LLC_MISS,
};

/* As on Neoverse N1, which the guest's CPUs claim to be. */
enum source {
	FROM_L1D = 0,
	FROM_L2 = 8,
	FROM_REMOTE = 13,
	FROM_DRAM = 14
};

#define NON_SECURE BIT_ULL(63)
#define PHYSICAL_BASE 0x8000000000ULL

/* docs/lab.md has this table too. */
static const struct operation operations[] = {
	{ OP_LOAD, 0, L1_HIT, 12, FROM_L1D },
	{ OP_STORE, 1, L1_HIT, 8 },
	{ OP_BRANCH, 1, RETIRED | NOT_TAKEN, 5 },
	{ OP_LOAD, 0, L1_MISS, 40, FROM_L2 },
	{ OP_OTHER, 0, RETIRED, 6 },
	{ OP_LOAD, 0, ALL_MISS | TLB_WALK, 300, FROM_DRAM },
	{ OP_STORE, 1, L1_MISS, 60 },
	{ OP_BRANCH, 2, RETIRED | MISPREDICTED, 20 },
	{ OP_LOAD, 0, ALL_MISS | REMOTE, 700, FROM_REMOTE },
	{ OP_OTHER, 1, RETIRED, 7 },
};

const struct operation *operation_pick(u64 index)
{
	return &operations[READ_ONCE(knobs.mix) ? index % ARRAY_SIZE(operations) : 0];
}

static u8 *put_packet(u8 *at, enum header header, u64 payload)
{
	size_t size = 1 << (header >> 4 & 3);
	__le64 bytes = cpu_to_le64(payload);

	*at = header;
	memcpy(at + 1, &bytes, size);
	return at + 1 + size;
}

static u64 code_address(u64 address, bool user)
{
	u64 level = user ? 0 : is_kernel_in_hyp_mode() ? 2 : 1;

	return (address & GENMASK_ULL(55, 0)) | level << 61 | NON_SECURE;
}

static u8 *put_operation(u8 *at, const struct operation *op)
{
	static const enum header headers[] = {
		[OP_OTHER] = HEADER_OTHER,
		[OP_LOAD] = HEADER_MEMORY,
		[OP_STORE] = HEADER_MEMORY,
		[OP_BRANCH] = HEADER_BRANCH,
	};

	at = put_packet(at, headers[op->type], op->subclass);
	at = put_packet(at, HEADER_EVENTS, op->events);
	at = put_packet(at, HEADER_ISSUE_LATENCY, 4);
	return put_packet(at, HEADER_TOTAL_LATENCY, op->latency);
}

static u8 *put_details(u8 *at, const struct sample *sample)
{
	const struct operation *op = sample->op;

	if (op->type == OP_BRANCH)
		return put_packet(at, HEADER_TARGET, code_address(sample->pc + 4, sample->user));
	if (op->type == OP_OTHER)
		return at;

	at = put_packet(at, HEADER_TRANSLATION_LATENCY, op->events & TLB_WALK ? 100 : 1);
	if (sample->with_physical)
		at = put_packet(at, HEADER_PHYSICAL, (PHYSICAL_BASE + sample->serial) | NON_SECURE);
	if (op->type == OP_LOAD)
		at = put_packet(at, HEADER_SOURCE, op->source);
	return at;
}

size_t record_encode(u8 *out, const struct sample *sample, size_t *ret_cut)
{
	size_t closing = sample->with_time ? 9 : 1;
	size_t filler;
	u8 *at = put_packet(out, HEADER_PC, code_address(sample->pc, sample->user));

	if (sample->with_context)
		at = put_packet(at,
				is_kernel_in_hyp_mode() ? HEADER_CONTEXT_EL2 : HEADER_CONTEXT_EL1,
				task_pid_nr(current));
	at = put_operation(at, sample->op);
	*ret_cut = at - out + 4;
	at = put_packet(at, HEADER_VIRTUAL, sample->serial);
	at = put_details(at, sample);

	/* The longest record has 57 bytes before this. */
	filler = READ_ONCE(knobs.padded) ? MAX_RECORD - (at - out) - closing : sample->serial % 7;
	memset(at, 0, filler);
	at += filler;

	if (sample->with_time)
		put_packet(at, HEADER_TIMESTAMP, __arch_counter_get_cntvct());
	else
		*at = HEADER_END;
	return at - out + closing;
}
