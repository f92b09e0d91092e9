#include "profile/counters.h"

#define KIND_PACKETS (KIND_HAS_OPERATION | KIND_HAS_EVENTS | KIND_HAS_SOURCE | KIND_HAS_LATENCY)

static const struct {
	const char *name;
	uint32_t needs;
	int detail; /* the event, or the operation's trait; else -1 */
} spe_counters[COUNT_FIRST_SOURCE] = {
	[COUNT_SAMPLES] = { "samples", 0, -1 },
	[COUNT_RETIRED] = { "retired", KIND_HAS_EVENTS, SPE_RETIRED },
	[COUNT_LOADS] = { "loads", KIND_HAS_OPERATION, -1 },
	[COUNT_STORES] = { "stores", KIND_HAS_OPERATION, -1 },
	[COUNT_BRANCHES] = { "branches", KIND_HAS_OPERATION, -1 },
	[COUNT_OTHERS] = { "others", KIND_HAS_OPERATION, -1 },
	[COUNT_ATOMICS] = { "atomics", KIND_HAS_OPERATION, SPE_ATOMIC },
	[COUNT_EXCLUSIVES] = { "exclusives", KIND_HAS_OPERATION, SPE_EXCLUSIVE },
	[COUNT_ACQUIRE_RELEASE] = { "acquire_release", KIND_HAS_OPERATION, SPE_ACQUIRE_RELEASE },
	[COUNT_CONDITIONAL] = { "conditional", KIND_HAS_OPERATION, SPE_CONDITIONAL },
	[COUNT_INDIRECT] = { "indirect", KIND_HAS_OPERATION, SPE_INDIRECT },
	[COUNT_NOT_TAKEN] = { "not_taken", KIND_HAS_EVENTS, SPE_NOT_TAKEN },
	[COUNT_MISPREDICTED] = { "mispredicted", KIND_HAS_EVENTS, SPE_MISPREDICTED },
	[COUNT_L1D_ACCESS] = { "l1d_access", KIND_HAS_EVENTS, SPE_L1D_ACCESS },
	[COUNT_L1D_MISS] = { "l1d_miss", KIND_HAS_EVENTS, SPE_L1D_REFILL },
	[COUNT_LLC_ACCESS] = { "llc_access", KIND_HAS_EVENTS, SPE_LLC_ACCESS },
	[COUNT_LLC_MISS] = { "llc_miss", KIND_HAS_EVENTS, SPE_LLC_MISS },
	[COUNT_TLB_ACCESS] = { "tlb_access", KIND_HAS_EVENTS, SPE_TLB_ACCESS },
	[COUNT_TLB_MISS] = { "tlb_miss", KIND_HAS_EVENTS, SPE_TLB_WALK },
	[COUNT_REMOTE] = { "remote", KIND_HAS_EVENTS, SPE_REMOTE_ACCESS },
	[COUNT_EXCEPTIONS] = { NULL, 0, -1 },
	[COUNT_WEIGHT] = { "latency_cycles", KIND_HAS_LATENCY, -1 },
};

const char *counter_name(enum source source, enum counter counter)
{
	static const char *const names[SOURCE_COUNT][COUNT_FIRST_SOURCE] = {
		[SOURCE_SAMPLE] = { [COUNT_SAMPLES] = "samples", [COUNT_WEIGHT] = "period" },
		[SOURCE_ETM] = { [COUNT_SAMPLES] = "instructions",
				 [COUNT_EXCEPTIONS] = "exceptions",
				 [COUNT_WEIGHT] = "ranges" },
		[SOURCE_BRANCH] = { [COUNT_SAMPLES] = "samples",
				    [COUNT_BRANCHES] = "branches",
				    [COUNT_MISPREDICTED] = "mispredicted",
				    [COUNT_WEIGHT] = "period" },
	};

	return source == SOURCE_SPE ? spe_counters[counter].name : names[source][counter];
}

static enum counter class_counter(struct spe_operation operation)
{
	if (spe_is_load(operation))
		return COUNT_LOADS;
	if (spe_is_store(operation))
		return COUNT_STORES;
	return spe_is_branch(operation) ? COUNT_BRANCHES : COUNT_OTHERS;
}

static uint32_t counters_of_operation(uint32_t kind)
{
	struct spe_operation operation = { SPE_HEADER_OTHER | (kind >> KIND_CLASS_SHIFT & 3),
					   kind & 0xff };
	uint32_t counters = 1U << COUNT_SAMPLES | 1U << class_counter(operation);

	for (unsigned i = 0; i < ARRAY_SIZE(spe_counters); i++) {
		int detail = spe_counters[i].detail;

		if (detail < 0)
			continue;
		if (spe_counters[i].needs == KIND_HAS_EVENTS
			    ? kind >> (KIND_EVENTS_SHIFT + detail) & 1
			    : spe_operation_is(operation, detail))
			counters |= 1U << i;
	}
	if (spe_is_load(operation) && kind & KIND_HAS_SOURCE)
		counters |= 1U << (COUNT_FIRST_SOURCE + (kind >> KIND_SOURCE_SHIFT & 0xf));
	return counters;
}

uint32_t counters_of_kind(uint32_t kind)
{
	if (kind & KIND_TALLY)
		return 1U << (kind & 31);
	return kind & KIND_RANGE ? 1U << COUNT_SAMPLES : counters_of_operation(kind);
}

void counts_add(struct counts *counts, uint32_t kind, uint32_t counters, uint64_t samples,
		uint64_t weight)
{
	counts->packets |= kind & KIND_PACKETS;
	counts->of[COUNT_WEIGHT] += weight;
	for (; counters; counters &= counters - 1)
		counts->of[__builtin_ctz(counters)] += samples;
}

void counts_merge(struct counts *sum, const struct counts *more)
{
	sum->packets |= more->packets;
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		sum->of[i] += more->of[i];
}

int counter_by_name(enum source source, const char *name, enum counter *ret, struct error *error)
{
	char offered[320] = "";

	if (text_equal(name, "latency"))
		name = "latency_cycles";
	for (enum counter counter = 0; counter < COUNT_FIRST_SOURCE; counter++) {
		const char *known = counter_name(source, counter);
		size_t used = strlen(offered);

		if (text_equal(known, name)) {
			*ret = counter;
			return 0;
		}
		if (known)
			snprintf(offered + used, sizeof(offered) - used, "%s%s", used ? ", " : "",
				 known);
	}
	return FAIL(error, -EINVAL, "sort: source %s has no '%s'; it has %s", source_name(source),
		    name, offered);
}

int counts_to_json(const struct counts *counts, const struct counts *all, enum source source,
		   json_t *object)
{
	for (enum counter counter = 0; counter < COUNT_FIRST_SOURCE; counter++) {
		const char *name = counter_name(source, counter);
		bool untold = source == SOURCE_SPE && all->of[COUNT_SAMPLES] &&
			      spe_counters[counter].needs & ~all->packets;

		if (name)
			TRY(json_put(object, name,
				     untold ? json_null() : json_count(counts->of[counter])));
	}
	return 0;
}

json_t *data_sources_to_json(const struct counts *counts, const struct counts *all)
{
	AUTO(json_decref) json_t *sources = json_object();
	uint64_t known = 0;

	for (enum data_source source = DATA_SOURCE_L1D; source < DATA_SOURCE_COUNT; source++) {
		known += all->of[COUNT_FIRST_SOURCE + source];
		if (json_put(sources, data_source_name(source),
			     json_count(counts->of[COUNT_FIRST_SOURCE + source])) < 0)
			return NULL;
	}
	return known ? MOVE(sources) : json_null();
}
