/* Exact histograms of SPE's latency counters. */
#pragma once

#include "base/json.h"
#include "base/vec.h"

/* How many samples had each number of cycles. */
typedef VEC(uint64_t) latency_histogram;

int histogram_extend(latency_histogram *histogram, size_t size);

static inline int histogram_count(latency_histogram *histogram, size_t cycles)
{
	if (cycles >= histogram->count)
		TRY(histogram_extend(histogram, cycles + 1));
	histogram->items[cycles]++;
	return 0;
}

int histogram_merge(latency_histogram *sum, const latency_histogram *more);

/* Percentiles by nearest rank; null for an empty histogram. */
json_t *histogram_to_json(const latency_histogram *histogram);
