/* Decoded records as ordinary samples in a perf.data, for tools that know nothing of AUX data. */
#include "export/perf_export.h"

#define COMMON_FIELDS                                                                              \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | SIDEBAND_SAMPLE_TYPE | PERF_SAMPLE_PERIOD)
#define SPE_FIELDS                                                                                 \
	(PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_PHYS_ADDR)

/* A record's size is 16 bits, and each frame of a chain may need a marker. */
#define MAX_FRAMES 2048

#define LEVEL(old_name, number) (PERF_MEM_S(LVL, old_name) | PERF_MEM_S(LVLNUM, number))
#define HIT PERF_MEM_S(LVL, HIT)
#define MISS PERF_MEM_S(LVL, MISS)
#define NO_SNOOP PERF_MEM_S(SNOOP, NONE)
#define REMOTE PERF_MEM_S(REMOTE, REMOTE)
/* PERF_MEM_SNOOPX_PEER, which headers before Linux 6.1 lack. */
#define FROM_PEER (UINT64_C(2) << PERF_MEM_SNOOPX_SHIFT)

struct sample_words {
	size_t count;
	uint64_t items[16 + 2 * MAX_FRAMES];
};

static bool happened(const struct spe_record *record, enum spe_event event)
{
	return record->fields[SPE_EVENT_BITS] & BIT(event);
}

static uint64_t level_by_events(const struct spe_record *record)
{
	if (happened(record, SPE_LLC_ACCESS) || happened(record, SPE_LLC_MISS))
		return LEVEL(L3, L3) | (happened(record, SPE_LLC_MISS) ? MISS : HIT);
	if (happened(record, SPE_L1D_ACCESS) || happened(record, SPE_L1D_REFILL))
		return LEVEL(L1, L1) | (happened(record, SPE_L1D_REFILL) ? MISS : HIT);
	return LEVEL(NA, NA);
}

static uint64_t memory_level(const struct sample *sample)
{
	static const uint64_t by_source[DATA_SOURCE_COUNT] = {
		[DATA_SOURCE_L1D] = LEVEL(L1, L1) | NO_SNOOP,
		[DATA_SOURCE_L2] = LEVEL(L2, L2) | NO_SNOOP,
		[DATA_SOURCE_PEER_CORE] = LEVEL(L2, L2) | FROM_PEER,
		[DATA_SOURCE_LOCAL_CLUSTER] = LEVEL(L3, L3) | FROM_PEER,
		[DATA_SOURCE_SYSTEM_CACHE] = LEVEL(L3, L3) | PERF_MEM_S(SNOOP, HIT),
		[DATA_SOURCE_PEER_CLUSTER] = LEVEL(L3, L3) | FROM_PEER,
		[DATA_SOURCE_REMOTE] = LEVEL(REM_CCE1, ANY_CACHE) | REMOTE | FROM_PEER,
		[DATA_SOURCE_DRAM] = LEVEL(LOC_RAM, RAM) | NO_SNOOP,
	};
	const struct spe_record *record = sample->spe;

	if (spe_is_load(spe_operation_of(record)) && sample->data_source != DATA_SOURCE_UNKNOWN)
		return by_source[sample->data_source] | HIT;
	return level_by_events(record) | PERF_MEM_S(SNOOP, NA) |
	       (happened(record, SPE_REMOTE_ACCESS) ? REMOTE : 0);
}

static uint64_t translation(const struct spe_record *record)
{
	const uint64_t either_level = PERF_MEM_S(TLB, L1) | PERF_MEM_S(TLB, L2);

	if (happened(record, SPE_TLB_WALK))
		return PERF_MEM_S(TLB, WK) | PERF_MEM_S(TLB, MISS);
	if (happened(record, SPE_TLB_ACCESS))
		return either_level | PERF_MEM_S(TLB, HIT);
	return PERF_MEM_S(TLB, NA);
}

static uint64_t data_src(const struct sample *sample)
{
	struct spe_operation operation = spe_operation_of(sample->spe);
	bool locks = spe_operation_is(operation, SPE_ATOMIC) ||
		     spe_operation_is(operation, SPE_EXCLUSIVE);

	if (operation.header != SPE_HEADER_LOAD_STORE)
		return PERF_MEM_S(OP, NA) | LEVEL(NA, NA) | PERF_MEM_S(SNOOP, NA) |
		       PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA);
	return (spe_is_load(operation) ? PERF_MEM_S(OP, LOAD) : PERF_MEM_S(OP, STORE)) |
	       memory_level(sample) | translation(sample->spe) |
	       (locks ? PERF_MEM_S(LOCK, LOCKED) : 0);
}

static void add_word(struct sample_words *words, uint64_t word)
{
	words->items[words->count++] = word;
}

static void add_chain(struct sample_words *words, const struct sample *sample)
{
	size_t length_at = words->count++;
	uint64_t context = 0;

	for (size_t i = 0; i < MIN_OF(sample->caller_count + 1, MAX_FRAMES); i++) {
		struct frame frame = i ? sample->callers[i - 1] : sample->place;
		uint64_t marker = frame.in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;

		if (marker != context)
			add_word(words, marker);
		context = marker;
		add_word(words, frame.address);
	}
	words->items[length_at] = words->count - length_at - 1;
}

/* How many operations each SPE record stands for. */
static uint64_t spe_period(const struct capture *capture, size_t event)
{
	const struct perf_event_attr *attr =
		event < capture->events.count ? &capture->events.items[event].attr.perf : NULL;

	return attr && !attr->freq && attr->sample_period ? attr->sample_period : 1;
}

static void add_fields(struct sample_words *words, const struct capture *capture,
		       const struct sample *sample)
{
	const struct spe_record *spe = sample->spe;

	add_word(words, spe ? 1 : sample->event + 1); /* the event's id */
	add_word(words, sample->place.address);
	add_word(words, (uint64_t)(uint32_t)sample->tid << 32 | (uint32_t)sample->pid);
	add_word(words, sample->time);
	if (spe)
		add_word(words, spe_address(spe, SPE_VIRTUAL_ADDRESS));
	add_word(words, (uint32_t)sample->cpu);
	add_word(words, spe ? spe_period(capture, sample->event) : sample->period);
	if (spe) {
		add_word(words, spe->fields[SPE_TOTAL_LATENCY]);
		add_word(words, data_src(sample));
		add_word(words, spe_physical_address(spe));
	} else if (capture->events.items[sample->event].attr.perf.sample_type &
		   PERF_SAMPLE_CALLCHAIN) {
		add_chain(words, sample);
	}
}

static int put_sample(void *context, const struct sample *sample)
{
	struct perf_export *export = context;
	struct sample_words words;

	words.count = 0;
	add_fields(&words, export->job->capture, sample);

	struct perf_event_header header = {
		.type = PERF_RECORD_SAMPLE,
		.misc = sample->place.in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
		.size = (uint16_t)(sizeof(header) + 8 * words.count),
	};

	perf_file_put(&export->file, &header, sizeof(header));
	perf_file_put(&export->file, words.items, 8 * words.count);
	return perf_export_status(export);
}

static int add_spe_event(struct perf_export *export)
{
	const struct capture *capture = export->job->capture;
	struct capture_event event = {
		.attr.perf = { .type = PERF_TYPE_HARDWARE,
			       .config = PERF_COUNT_HW_INSTRUCTIONS,
			       .sample_period =
				       spe_period(capture, (size_t)MAX_OF(capture->only_event, 0)),
			       .sample_type = COMMON_FIELDS | SPE_FIELDS,
			       .sample_id_all = 1 },
		.name = "operations",
	};

	return perf_file_add_event(&export->file, &event, NULL, 0);
}

static int add_sampled_event(struct perf_export *export, size_t index)
{
	struct capture_event event = export->job->capture->events.items[index];
	struct perf_event_attr *attr = &event.attr.perf;

	attr->sample_type = COMMON_FIELDS | (attr->sample_type & PERF_SAMPLE_CALLCHAIN);
	attr->sample_id_all = 1;
	attr->read_format = attr->branch_sample_type = 0;
	/* perf would ask for its format. */
	if (attr->type == PERF_TYPE_TRACEPOINT)
		attr->type = PERF_TYPE_RAW;
	return perf_file_add_event(&export->file, &event, NULL, index);
}

static int add_events(struct perf_export *export)
{
	const struct capture *capture = export->job->capture;

	if (capture->source == SOURCE_SPE)
		return add_spe_event(export);
	for (size_t i = 0; i < capture->events.count; i++)
		if (perf_export_has_event(export, i))
			TRY(add_sampled_event(export, i));
	return 0;
}

int export_perf_samples(const struct export_job *job)
{
	SCOPED(perf_export_clear) struct perf_export export = { 0 };

	if (job->capture->source == SOURCE_ETM) {
		error_hint(job->error, "export --format perf, then use 'perf inject --itrace'");
		return FAIL(job->error, -EOPNOTSUPP, "instruction trace has no samples");
	}
	TRY(perf_export_prepare(&export, job));
	TRY(add_events(&export));
	perf_file_begin(&export.file);
	perf_file_put_timeline(&export.file);
	TRY(export_visit(job, (struct export_pass){ put_sample, &export, true }));
	return perf_export_finish(&export);
}
