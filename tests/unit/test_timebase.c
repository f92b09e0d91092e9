/* From counter ticks to the capture's clock, and from that to CLOCK_MONOTONIC. */
#include "base/clock.h"
#include "capture/timebase.h"
#include "unit.h"

#define SECONDS(count) (NS_PER_SECOND * (count))
#define MASK_56 (BIT(56) - 1)

#define assert_near(value, wanted, slack)                                                          \
	assert_in_range(value, (wanted) - (slack), (wanted) + (slack))

/* 25 MHz, so that a tick is 40 ns. */
static const struct tick_conversion counter = { .zero = 1000, .mult = 40 << 21, .shift = 21 };

static uint64_t time_with_epoch(uint64_t epoch, uint64_t ticks)
{
	struct tick_conversion conversion = counter;

	conversion.epoch = epoch;
	conversion.mask = MASK_56;
	return ticks_to_time(&conversion, ticks);
}

TEST(years_of_ticks_do_not_overflow)
{
	assert_int_equal(ticks_to_time(&counter, BIT(55)), 1000 + 40 * BIT(55));
}

TEST(the_epoch_may_be_older_or_newer_than_the_data)
{
	static const uint64_t epochs[] = { 0, 4999, 5000, 5001, BIT(40) };

	for (size_t i = 0; i < ARRAY_SIZE(epochs); i++)
		assert_int_equal(time_with_epoch(epochs[i], 5000), 1000 + 40 * 5000);
}

TEST(a_narrow_counter_is_followed_across_its_wrap)
{
	assert_int_equal(time_with_epoch(MASK_56 - 9, 5), 1000 + 40 * (BIT(56) + 5));
	assert_int_equal(time_with_epoch(BIT(56) + 5, MASK_56 - 9), 1000 + 40 * (MASK_56 - 9));
	assert_int_equal(time_with_epoch(3, MASK_56), 1000 + 40 * MASK_56);
}

static const struct clock_pair now = { SECONDS(5000), SECONDS(4000), 0 };

/* CLOCK_MONOTONIC has gained `gain` in the last 50 s. */
static struct clock_change change_with(uint64_t gain, struct tick_conversion *ticks)
{
	struct clock_pair earlier = { SECONDS(4950), SECONDS(3950) - gain, 0 };

	return clock_change_to_monotonic(&earlier, &now, ticks);
}

TEST(a_change_is_exact_now_and_follows_the_drift)
{
	struct clock_change change = change_with(10 * NS_PER_MS, &(struct tick_conversion){ 0 });

	assert_int_equal(clock_change_apply(&change, now.capture), now.monotonic);
	assert_near(clock_change_apply(&change, SECONDS(4975)), SECONDS(3975) - 5 * NS_PER_MS, 25);
	assert_near(clock_change_apply(&change, SECONDS(5005)), SECONDS(4005) + NS_PER_MS, 25);
}

TEST(a_suspend_or_a_short_baseline_is_not_taken_for_drift)
{
	struct tick_conversion none = { 0 };
	struct clock_pair recent = { now.capture - NS_PER_MS, now.monotonic - NS_PER_MS - 100, 0 };
	struct clock_change changes[] = {
		change_with(SECONDS(1), &none),
		clock_change_to_monotonic(&recent, &now, &none),
		clock_change_to_monotonic(&(struct clock_pair){ 0 }, &now, &none),
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
		assert_int_equal(clock_change_apply(&changes[i], SECONDS(4000)), SECONDS(3000));
	assert_int_equal(none.mult, 0);
}

TEST(times_before_the_new_clock_began_become_zero)
{
	struct clock_change change = change_with(0, &(struct tick_conversion){ 0 });

	assert_int_equal(clock_change_apply(&change, 0), 0);
	assert_int_equal(clock_change_apply(&change, SECONDS(999)), 0);
}

/* Or a record would fall on the wrong side of a context switch. */
TEST(trace_and_sideband_still_agree_after_a_change)
{
	struct tick_conversion changed = counter;
	struct clock_change change = change_with(17 * NS_PER_MS, &changed);

	for (uint64_t time = SECONDS(1100); time < SECONDS(5100); time += SECONDS(7) + 41)
		assert_near(ticks_to_time(&changed, time / 40),
			    clock_change_apply(&change, ticks_to_time(&counter, time / 40)), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(years_of_ticks_do_not_overflow),
		cmocka_unit_test(the_epoch_may_be_older_or_newer_than_the_data),
		cmocka_unit_test(a_narrow_counter_is_followed_across_its_wrap),
		cmocka_unit_test(a_change_is_exact_now_and_follows_the_drift),
		cmocka_unit_test(a_suspend_or_a_short_baseline_is_not_taken_for_drift),
		cmocka_unit_test(times_before_the_new_clock_began_become_zero),
		cmocka_unit_test(trace_and_sideband_still_agree_after_a_change),
	};

	return cmocka_run_group_tests_name("timebase", tests, NULL, NULL);
}
