#include "profile/latency.h"

#include <math.h>

/* A counter is 12 or 16 bits wide, and stops at its largest value. */
#define NARROW_LIMIT 0xfff
#define WIDE_LIMIT 0xffff

int histogram_extend(latency_histogram *histogram, size_t size)
{
	while (histogram->count < size)
		TRY(VEC_PUSH(histogram, 0));
	return 0;
}

int histogram_merge(latency_histogram *sum, const latency_histogram *more)
{
	TRY(histogram_extend(sum, more->count));
	for (size_t cycles = 0; cycles < more->count; cycles++)
		sum->items[cycles] += more->items[cycles];
	return 0;
}

static json_t *percentile(const latency_histogram *histogram, uint64_t samples, unsigned per_mille)
{
	uint64_t rank = (samples * per_mille + 999) / 1000;
	size_t cycles = 0;

	for (uint64_t seen = histogram->items[0]; seen < rank;)
		seen += histogram->items[++cycles];
	return json_count(cycles);
}

json_t *histogram_to_json(const latency_histogram *histogram)
{
	uint64_t samples = 0;
	uint64_t sum = 0;

	for (size_t cycles = 0; cycles < histogram->count; cycles++) {
		samples += histogram->items[cycles];
		sum += cycles * histogram->items[cycles];
	}
	if (samples == 0)
		return json_null();

	size_t largest = histogram->count - 1;
	bool at_limit = largest == NARROW_LIMIT || largest == WIDE_LIMIT;

	return json_pack("{so sf so so so so so so}", "samples", json_count(samples), "mean_cycles",
			 round((double)sum / (double)samples * 100) / 100, "p50_cycles",
			 percentile(histogram, samples, 500), "p90_cycles",
			 percentile(histogram, samples, 900), "p99_cycles",
			 percentile(histogram, samples, 990), "p999_cycles",
			 percentile(histogram, samples, 999), "max_cycles", json_count(largest),
			 "saturated", json_count(at_limit ? histogram->items[largest] : 0));
}
