/* Automatic ring sizes and periods. */
#include "record/sizing.h"
#include "unit.h"

#define DEFAULT_LIMIT (256 * MIB)

static struct machine machine_of(int cpus, uint64_t page_size)
{
	struct machine machine = {
		.page_size = page_size,
		.sideband_size = sideband_ring_size(DEFAULT_LIMIT, (size_t)cpus, page_size),
	};

	for (int cpu = 0; cpu < cpus; cpu++)
		cpulist_add(&machine.cpus, cpu);
	return machine;
}

static struct config config_of(struct recording_config *recordings, size_t count)
{
	return (struct config){ .ring_limit = DEFAULT_LIMIT,
				.recordings = { recordings, count, count } };
}

static bool is_power_of_two(uint64_t value)
{
	return __builtin_popcountll(value) == 1;
}

/* Of the half that a wrapped ring is certain to hold, on a core at 8e9 operations a second. */
static double seconds_held(uint64_t ring_size, uint64_t period)
{
	return (double)ring_size / 2 / 64 * (double)period / 8e9;
}

TEST(the_defaults_fit_up_to_192_cpus_and_hold_two_seconds)
{
	struct recording_config recording = { .all_cpus = true };
	struct config config = config_of(&recording, 1);

	for (uint64_t page = 4 * KIB; page <= 64 * KIB; page *= 4) {
		for (int cpus = 1; cpus <= 192; cpus++) {
			struct machine machine = machine_of(cpus, page);
			uint64_t largest = 0;

			assert_ok(sizing_fit(&config, &machine, &largest, NULL));

			uint64_t ring = ring_size_of(&recording, SOURCE_SPE, largest, page);
			uint64_t notices = notice_ring_size(&recording, page);
			/* Each of the two events has a control page. */
			uint64_t each = ring + notices + machine.sideband_size + 2 * page;

			assert_true(each * (uint64_t)cpus <= DEFAULT_LIMIT);
			assert_true(ring == 4 * MIB ||
				    (each + ring) * (uint64_t)cpus > DEFAULT_LIMIT);
			assert_true(is_power_of_two(ring / page) &&
				    is_power_of_two(notices / page) &&
				    is_power_of_two(machine.sideband_size / page));
			assert_true(ring_size_of(&recording, SOURCE_SAMPLE, largest, page) <= ring);
			assert_true(seconds_held(ring, automatic_period(ring)) >= 2);
		}
	}
}

TEST(the_automatic_period_is_the_shortest_that_will_do_up_to_a_limit)
{
	for (uint64_t ring = 512 * KIB; ring <= GIB; ring *= 2) {
		assert_true(seconds_held(ring, automatic_period(ring)) >= 2);
		assert_true(seconds_held(ring, automatic_period(ring) / 2) < 2);
	}
	assert_int_equal(automatic_period(4 * MIB), 524288);
	assert_int_equal(automatic_period(8 * KIB), 4194304);
}

TEST(a_given_size_is_rounded_up_to_a_power_of_two_and_two_pages)
{
	struct recording_config recording = { .ring_size = 3 * MIB };

	assert_int_equal(ring_size_of(&recording, SOURCE_SPE, MIB, 4 * KIB), 4 * MIB);
	recording.ring_size = 4 * KIB;
	assert_int_equal(ring_size_of(&recording, SOURCE_SPE, MIB, 64 * KIB), 128 * KIB);
}

TEST(automatic_rings_make_room_for_a_given_one)
{
	struct recording_config recordings[] = {
		{ .all_cpus = true },
		{ .all_cpus = true, .source = CHOICE_SAMPLE, .ring_size = 4 * MIB },
	};
	struct config config = config_of(recordings, 2);
	struct machine machine = machine_of(48, 4 * KIB);
	uint64_t largest = 0;

	assert_ok(sizing_fit(&config, &machine, &largest, NULL));
	assert_int_equal(largest, 512 * KIB);
}

TEST(what_cannot_fit_is_refused_with_the_remedy)
{
	struct recording_config recording = { .name = "big",
					      .all_cpus = true,
					      .ring_size = 2 * MIB };
	struct config config = config_of(&recording, 1);
	struct machine machine = machine_of(192, 4 * KIB);
	struct error error = { 0 };
	uint64_t largest = 0;

	assert_int_equal(sizing_fit(&config, &machine, &largest, &error), -EINVAL);
	assert_contains(error.message, "on 192 CPUs, but ring-limit is 256 MiB; lower ring-size");

	recording.all_cpus = false;
	cpulist_add(&recording.cpus, 192);
	assert_int_equal(sizing_fit(&config, &machine, &largest, &error), -EINVAL);
	assert_contains(error.message, "big names no CPU of this machine; choose among 0-191");
	assert_int_equal(largest, 0);

	cpulist_add(&recording.cpus, 191);
	assert_ok(sizing_fit(&config, &machine, &largest, &error));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_defaults_fit_up_to_192_cpus_and_hold_two_seconds),
		cmocka_unit_test(the_automatic_period_is_the_shortest_that_will_do_up_to_a_limit),
		cmocka_unit_test(a_given_size_is_rounded_up_to_a_power_of_two_and_two_pages),
		cmocka_unit_test(automatic_rings_make_room_for_a_given_one),
		cmocka_unit_test(what_cannot_fit_is_refused_with_the_remedy),
	};

	return cmocka_run_group_tests_name("sizing", tests, NULL, NULL);
}
