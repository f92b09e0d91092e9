/* The ETMv4 packets that depend on the event, the thread or the time. ETE's are the same. */
#include <asm/arch_timer.h>
#include <asm/virt.h>

#include "model.h"

enum {
	EXTENSION = 0x00,
	TRACE_INFO = 0x01,
	TIMESTAMP = 0x02,
	TRACE_ON = 0x04,
	CYCLE_COUNT = 0x0e,
	ADDRESS_WITH_CONTEXT = 0x85,
};

#define EXTENSION_OVERFLOW 0x05
#define ASYNC_ZEROS 11
#define ASYNC_END 0x80
#define HAS_INFO BIT(0)
#define HAS_THRESHOLD BIT(3)
#define INFO_CYCLE_COUNTS BIT(0)
#define CONTEXT_AARCH64 BIT(4)
#define CONTEXT_NON_SECURE BIT(5)
#define CONTEXT_HAS_VMID BIT(6)
#define CONTEXT_HAS_ID BIT(7)
#define CONTINUES BIT(7)
#define CYCLES_MAX (BIT(20) - 1)

static u8 *put_bytes(u8 *out, u64 value, int size)
{
	for (; size--; value >>= 8)
		*out++ = value;
	return out;
}

static u8 *put_field(u8 *out, u32 value)
{
	for (; value >> 7; value >>= 7)
		*out++ = value | CONTINUES;
	*out++ = value;
	return out;
}

static u8 *put_sync(u8 *out, const struct settings *settings)
{
	out = put_bytes(out, 0, ASYNC_ZEROS);
	*out++ = ASYNC_END;
	*out++ = TRACE_INFO;
	*out++ = HAS_INFO | (settings->cycle_threshold ? HAS_THRESHOLD : 0);
	*out++ = settings->cycle_threshold ? INFO_CYCLE_COUNTS : 0;
	return settings->cycle_threshold ? put_field(out, settings->cycle_threshold) : out;
}

static u8 *put_place(u8 *out, const struct settings *settings, const struct block *block)
{
	bool el2 = is_kernel_in_hyp_mode();
	u8 level = !(block->flags & BLOCK_KERNEL) ? 0 : el2 ? 2 : 1;
	u32 tid = knobs.context ? task_pid_nr(current) : 0;

	*out++ = ADDRESS_WITH_CONTEXT;
	*out++ = block->address >> 2 & 0x7f;
	*out++ = block->address >> 9 & 0x7f;
	out = put_bytes(out, block->address >> 16, 6);
	*out++ = level | CONTEXT_AARCH64 | CONTEXT_NON_SECURE |
		 (settings->vmid ? CONTEXT_HAS_VMID : 0) |
		 (settings->context_id ? CONTEXT_HAS_ID : 0);
	if (settings->vmid)
		out = put_bytes(out, tid, 4);
	/* A kernel at EL2 leaves CONTEXTIDR_EL1 to its guests. */
	if (settings->context_id)
		out = put_bytes(out, el2 ? 0 : tid, 4);
	return out;
}

static u8 *put_timestamp(u8 *out)
{
	u64 now = __arch_counter_get_cntvct();

	*out++ = TIMESTAMP;
	for (int i = 0; i < 8; i++, now >>= 7)
		*out++ = now | CONTINUES;
	*out++ = now;
	return out;
}

/* An instruction takes one cycle. The packet holds the excess over the threshold. */
static u8 *put_cycles(u8 *out, u32 threshold, u32 cycles)
{
	if (cycles < threshold)
		return out;
	*out++ = CYCLE_COUNT;
	return put_field(out, min_t(u32, cycles - threshold, CYCLES_MAX));
}

size_t packets_for_block(u8 *start, const struct tracer *tracer, const struct block *block)
{
	const struct settings *settings = &tracer->settings;
	u8 *out = put_sync(start, settings);

	if (tracer->interrupted || block->flags & BLOCK_FIRST)
		*out++ = TRACE_ON;
	out = put_place(out, settings, block);
	if (settings->timestamps)
		out = put_timestamp(out);
	memcpy(out, block->packets, block->size);
	out += block->size;
	if (settings->cycle_threshold)
		out = put_cycles(out, settings->cycle_threshold, block->instructions);
	if (settings->timestamps)
		out = put_timestamp(out);
	return out - start;
}

size_t packets_for_overflow(u8 *out)
{
	out[0] = EXTENSION;
	out[1] = EXTENSION_OVERFLOW;
	return 2;
}
