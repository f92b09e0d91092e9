#include "capture/timebase.h"

#include "base/clock.h"

/* NTP slews by at most 500 ppm. A larger difference is a suspend or a bad reading. */
#define MAX_DRIFT 1e-3
#define UNIT_RATE (UINT32_C(1) << 30)

uint64_t clock_pair_realtime(const struct clock_pair *pair, uint64_t time)
{
	return pair->realtime && time ? pair->realtime + (time - pair->capture) : 0;
}

static double monotonic_rate(const struct clock_pair *earlier, const struct clock_pair *now)
{
	if (!earlier->capture || now->capture < earlier->capture + NS_PER_SECOND)
		return 1;

	double rate = (double)(now->monotonic - earlier->monotonic) /
		      (double)(now->capture - earlier->capture);

	return rate > 1 - MAX_DRIFT && rate < 1 + MAX_DRIFT ? rate : 1;
}

static uint64_t change_time(const struct clock_change *change, uint64_t time)
{
	__int128_t elapsed = (int64_t)(time - change->from);

	return change->to + (uint64_t)(elapsed * change->numerator / change->denominator);
}

struct clock_change clock_change_to_monotonic(const struct clock_pair *earlier,
					      const struct clock_pair *now,
					      struct tick_conversion *ticks)
{
	/* Over the multiplier, so that trace and side-band are scaled by the very same rate. */
	uint32_t denominator = ticks->mult ? ticks->mult : UNIT_RATE;
	double numerator = denominator * monotonic_rate(earlier, now) + 0.5;
	struct clock_change change = {
		.from = now->capture,
		.to = now->monotonic,
		.numerator = numerator < UINT32_MAX ? (uint32_t)numerator : denominator,
		.denominator = denominator,
	};

	if (ticks->mult) {
		ticks->zero = change_time(&change, ticks->zero);
		ticks->mult = change.numerator;
	}
	return change;
}

uint64_t clock_change_apply(const struct clock_change *change, uint64_t time)
{
	int64_t changed = time ? (int64_t)change_time(change, time) : 0;

	return (uint64_t)MAX_OF(changed, 0);
}
