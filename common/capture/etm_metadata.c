#include "capture/etm_metadata.h"

#include <inttypes.h>

#include "base/cpulist.h"

#define NEWEST_VERSION 2
#define WRITTEN_VERSION 1
#define CONFIG_TIMESTAMP BIT(28) /* where perf 6.1 and 6.12 look, though Linux 7.0 moved it */
#define ETM3_MAGIC UINT64_C(0x3030303030303030)
#define ETM4_MAGIC UINT64_C(0x4040404040404040)
#define ETE_MAGIC UINT64_C(0x5050505050505050)

/* Version 0 does not count a block's parameters. */
static uint64_t implied_parameter_count(uint64_t magic)
{
	if (magic == ETM3_MAGIC)
		return 4;
	return magic == ETE_MAGIC ? 8 : 7;
}

static struct tracer read_tracer(enum tracer_kind kind, struct cursor in)
{
	struct tracer tracer = { .kind = kind };
	struct tracer_registers *registers = &tracer.registers;

	registers->configr = (uint32_t)cursor_u64(&in);
	tracer.trace_id = cursor_u64(&in) & 0x7f;
	registers->idr0 = (uint32_t)cursor_u64(&in);
	registers->idr1 = (uint32_t)cursor_u64(&in);
	registers->idr2 = (uint32_t)cursor_u64(&in);
	registers->idr8 = (uint32_t)cursor_u64(&in);
	registers->authstatus = (uint32_t)cursor_u64(&in);
	if (kind == TRACER_ETE)
		registers->devarch = (uint32_t)cursor_u64(&in);
	tracer.ts_source = in.left ? (int32_t)cursor_u64(&in) : TS_SOURCE_UNKNOWN;
	return tracer;
}

/* Returns 0 if the block is damaged. */
static int read_block(struct capture *capture, struct cursor *in, uint64_t version)
{
	uint64_t magic = cursor_u64(in);
	uint64_t number = cursor_u64(in);
	uint64_t count = version ? cursor_u64(in) : implied_parameter_count(magic);
	const uint8_t *parameters = cursor_take_array(in, count, 8);

	if (in->overrun || number >= MAX_CPUS)
		return 0;
	if (magic == ETM3_MAGIC) {
		TRY(text_list_add(&capture->warnings,
				  "ETMv3 and PTM tracers are not supported, only ETMv4 and ETE"));
		return 1;
	}
	if ((magic != ETM4_MAGIC && magic != ETE_MAGIC) || count < implied_parameter_count(magic))
		return 0;

	struct capture_cpu *cpu = capture_add_cpu(capture, (int32_t)number);

	if (!cpu)
		return -ENOMEM;
	cpu->tracer = read_tracer(magic == ETE_MAGIC ? TRACER_ETE : TRACER_ETM4,
				  cursor_over(parameters, count * 8));
	return 1;
}

int etm_metadata_read(struct capture *capture, struct cursor in, uint32_t *ret_pmu_type)
{
	uint64_t version = cursor_u64(&in);
	uint32_t cpus = cursor_u32(&in);

	*ret_pmu_type = cursor_u32(&in);
	cursor_u64(&in); /* whether perf took snapshots, which the AUX records tell too */
	if (version > NEWEST_VERSION)
		return text_list_add(&capture->warnings,
				     "the tracers are described in header version %" PRIu64
				     ", which is newer than this armtrace",
				     version);
	for (uint32_t i = 0; i < cpus; i++)
		if (TRY(read_block(capture, &in, version)) == 0)
			return text_list_add(&capture->warnings,
					     "the description of the tracers is damaged, so the "
					     "trace of some CPUs cannot be decoded");
	return 0;
}

/* A CPU that never started has no record, and its id in the header is only perf's guess. */
static void forget_guessed_id(struct capture *capture, const struct map *hw_ids, uint8_t id)
{
	VEC_FOREACH (cpu, &capture->cpus)
		if (cpu->tracer.trace_id == id && !map_find(hw_ids, KEY(cpu->cpu, 0)))
			cpu->tracer.trace_id = 0;
}

void etm_metadata_take_hw_ids(struct capture *capture, const struct map *hw_ids)
{
	VEC_FOREACH (cpu, &capture->cpus) {
		const struct map_slot *slot = map_find(hw_ids, KEY(cpu->cpu, 0));

		if (slot && tracer_take_hw_id(&cpu->tracer, slot->number))
			forget_guessed_id(capture, hw_ids, cpu->tracer.trace_id);
	}
}

static int write_block(const struct capture_cpu *cpu, uint8_t trace_id, byte_buffer *out)
{
	const struct tracer *tracer = &cpu->tracer;
	const struct tracer_registers *registers = &tracer->registers;
	uint64_t magic = tracer->kind == TRACER_ETE ? ETE_MAGIC : ETM4_MAGIC;
	uint64_t count = implied_parameter_count(magic);
	uint64_t head[] = { magic, (uint64_t)cpu->cpu, count + 1 };
	uint64_t parameters[] = { registers->configr,	 trace_id,	    registers->idr0,
				  registers->idr1,	 registers->idr2,   registers->idr8,
				  registers->authstatus, registers->devarch };
	int64_t ts_source = tracer->ts_source;

	TRY(buffer_append(out, head, sizeof(head)));
	TRY(buffer_append(out, parameters, count * 8));
	return buffer_append(out, &ts_source, sizeof(ts_source));
}

static uint8_t first_unused_id(const bool *used)
{
	uint8_t id = TRACE_ID_FIRST;

	while (id < TRACE_ID_LAST && used[id])
		id++;
	return id;
}

/* perf 6.1 refuses an id that repeats or is 0, so a tracer that no frame names gets a spare one. */
static int write_blocks(const struct capture *capture, bool framed, byte_buffer *out)
{
	bool used[UINT8_MAX + 1] = { false };
	bool written[UINT8_MAX + 1] = { false };

	VEC_FOREACH (cpu, &capture->cpus)
		used[cpu->tracer.trace_id] = true;
	VEC_FOREACH (cpu, &capture->cpus) {
		uint8_t id = cpu->tracer.trace_id;

		if (cpu->tracer.kind == TRACER_NONE)
			continue;
		if (!id || (written[id] && !framed))
			id = first_unused_id(used);
		used[id] = written[id] = true;
		TRY(write_block(cpu, id, out));
	}
	return 0;
}

int etm_metadata_write(const struct capture *capture, uint32_t pmu_type, bool framed,
		       byte_buffer *out)
{
	uint64_t header[] = { WRITTEN_VERSION, (uint64_t)pmu_type << 32, 0 };

	VEC_FOREACH (cpu, &capture->cpus)
		header[1] += cpu->tracer.kind != TRACER_NONE;
	TRY(buffer_append(out, header, sizeof(header)));
	return write_blocks(capture, framed, out);
}

static uint32_t combined_configr(const struct capture *capture)
{
	uint32_t configr = 0;

	VEC_FOREACH (cpu, &capture->cpus)
		configr |= cpu->tracer.registers.configr;
	return configr;
}

struct capture_event etm_metadata_event(const struct capture *capture,
					const struct capture_event *recorded)
{
	struct capture_event event = *recorded;

	event.attr.perf.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
				      PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	event.attr.perf.sample_id_all = 1;
	if (combined_configr(capture) & TRCCONFIGR_TIMESTAMPS)
		event.attr.perf.config |= CONFIG_TIMESTAMP;
	return event;
}

/* The bits of attr.config move between kernels; those of TRCCONFIGR do not. */
int etm_metadata_list_options(struct capture *capture)
{
	static const struct {
		struct capture_option option;
		uint32_t bits;
	} known[] = {
		{ { "branch_broadcast", 1 }, TRCCONFIGR_BRANCH_BROADCAST },
		{ { "contextid1", 1 }, TRCCONFIGR_CONTEXT_ID },
		{ { "contextid2", 1 }, TRCCONFIGR_VMID },
		{ { "cycacc", 1 }, TRCCONFIGR_CYCLE_COUNTS },
		{ { "retstack", 1 }, TRCCONFIGR_RETURN_STACK },
		{ { "timestamp", 1 }, TRCCONFIGR_TIMESTAMPS },
	};
	uint32_t configr = combined_configr(capture);

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (configr & known[i].bits)
			TRY(VEC_PUSH(&capture->options, known[i].option));
	return 0;
}
