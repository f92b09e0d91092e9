#include "host/pmu.h"
#include "tree.h"
#include "unit.h"

#define DEVICES "sys/bus/event_source/devices/"
#define SPE DEVICES "arm_spe_"
#define CORE DEVICES "armv8_pmuv3_"

static pmu_list pmus_after(const char *root, const char *changes)
{
	pmu_list pmus = { 0 };

	tree_load_host(root, "arm-server", changes);
	assert_ok(pmu_list_read(root, "arm_spe_", &pmus, NULL));
	return pmus;
}

TEST(pmus_come_in_numerical_order_with_their_cpus)
{
	SCOPED(pmu_list_clear)
	pmu_list pmus = pmus_after(*state, SPE "10/type = 12\n" SPE "2/type = 11\n" SPE
					       "2/cpumask = 4,6-7\n" SPE "x/type = 13");

	assert_int_equal(pmus.count, 3);
	assert_int_equal(pmus.items[0].type, 9);
	assert_string_equal(pmus.items[1].name, "arm_spe_2");
	assert_string_equal(cpulist_format(&pmus.items[1].cpus).text, "4,6-7");
	assert_string_equal(cpulist_format(&pmus.items[2].cpus).text, "0-7");
}

TEST(finding_none_is_no_error)
{
	assert_int_equal(pmus_after(*state, SPE "0").count, 0);
	assert_int_equal(pmus_after(*state, "sys").count, 0);
}

TEST(a_damaged_pmu_is_named)
{
	struct error error = { 0 };
	pmu_list pmus = { 0 };

	tree_load_host(*state, "arm-server", SPE "0/type = none");
	assert_int_equal(pmu_list_read(*state, "arm_spe_", &pmus, &error), -EINVAL);
	assert_contains(error.message, "arm_spe_0");
}

TEST(capabilities_are_numbers)
{
	SCOPED(pmu_list_clear)
	pmu_list pmus = pmus_after(*state, SPE "0/caps/event_filter = 0xffff0000ff00f0aa\n" SPE
					       "0/caps/name = words");

	assert_int_equal(pmu_capability(pmus.items, "min_interval", 0), 1024);
	assert_int_equal(pmu_capability(pmus.items, "event_filter", 0), 0xffff0000ff00f0aa);
	assert_int_equal(pmu_capability(pmus.items, "name", 7), 7);
}

TEST(options_land_in_their_bits)
{
	SCOPED(pmu_list_clear)
	pmu_list pmus = pmus_after(*state, SPE "0/format/split = config4:0-1,8,62-63");
	uint64_t config[PMU_CONFIG_WORDS] = { 0x3 };

	assert_ok(pmu_set_option(pmus.items, "ts_enable", 0, config, NULL));
	assert_ok(pmu_set_option(pmus.items, "jitter", 1, config, NULL));
	assert_ok(pmu_set_option(pmus.items, "event_filter", UINT64_MAX, config, NULL));
	assert_ok(pmu_set_option(pmus.items, "split", 0x15, config, NULL));
	assert_int_equal(config[0], 0x10002);
	assert_int_equal(config[1], UINT64_MAX);
	assert_int_equal(config[4], 0x8000000000000101);
}

TEST(a_refused_option_says_what_would_do)
{
	SCOPED(pmu_list_clear) pmu_list pmus = pmus_after(*state, "");
	uint64_t config[PMU_CONFIG_WORDS] = { 0 };
	struct error error = { 0 };

	assert_int_equal(pmu_set_option(pmus.items, "min_latency", 4096, config, &error), -EINVAL);
	assert_contains(error.message, "at most 4095");
	assert_int_equal(pmu_set_option(pmus.items, "turbo", 1, config, &error), -EINVAL);
	assert_contains(error.message, "offers branch_filter, event_filter, jitter");
}

TEST(formats_that_cannot_be_expressed_are_left_out)
{
	static const char *const formats[] = { "config5:0", "config:64", "config:3-1",
					       "config:",   "config:1x", "other:0" };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		SCOPED(pmu_list_clear)
		pmu_list pmus = pmus_after(*state, PATH(SPE "0/format/odd = %s", formats[i]));

		assert_null(pmu_find_format(pmus.items, "odd"));
		assert_non_null(pmu_find_format(pmus.items, "jitter"));
	}
}

TEST(cpus_are_described)
{
	struct cpulist cpus;
	char model[32];

	tree_load_host(*state, "arm-server", "proc/cpuinfo = model\t\t: 1|model name\t: Example 9");
	assert_ok(host_online_cpus(*state, &cpus));
	assert_int_equal(cpulist_count(&cpus), 4);
	assert_int_equal(host_cpu_midr(*state, 0), 0x413fd0c1);
	assert_int_equal(host_cpu_midr(*state, 1), 0);
	host_cpu_model(*state, model, sizeof(model));
	assert_string_equal(model, "Example 9");
}

TEST(cs_etm_has_the_cpus_that_it_links_to)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };

	tree_load_host(*state, "armv9-server", DEVICES "cs_etm/cpu99999 -> nowhere");
	assert_ok(pmu_list_named(*state, "cs_etm", &pmus, NULL));
	assert_int_equal(pmus.count, 1);
	assert_int_equal(pmus.items[0].type, 10);
	assert_string_equal(cpulist_format(&pmus.items[0].cpus).text, "0,2");
	pmu_list_clear(&pmus);

	tree_apply(*state, DEVICES "cs_etm/cpu0\n" DEVICES "cs_etm/cpu2");
	assert_ok(pmu_list_named(*state, "cs_etm", &pmus, NULL));
	assert_int_equal(pmus.count, 0);
	assert_ok(pmu_list_named(*state, "arm_spe", &pmus, NULL));
	assert_int_equal(pmus.count, 0);
}

TEST(branch_pmus_are_found_by_their_capability)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };

	tree_load_host(*state, "armv9-server",
		       CORE "0/cpumask = 0\n" CORE "1/type = 11\n" CORE "1/caps/branches = 0\n" CORE
			    "2/type = 12\n" CORE "2/caps/branches = 8\n" CORE
			    "2/cpumask = 5\n" DEVICES "cpu/type = 4\n" DEVICES
			    "cpu/caps/branches = 16");
	assert_ok(pmu_list_with_branches(*state, &pmus, NULL));
	assert_int_equal(pmus.count, 3);
	assert_string_equal(cpulist_format(&pmus.items[0].cpus).text, "0-3");
	assert_string_equal(cpulist_format(&pmus.items[1].cpus).text, "5");
	assert_string_equal(cpulist_format(&pmus.items[2].cpus).text, "0-7");
}

TEST(the_cycles_event_goes_through_the_formats)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };
	uint64_t config[PMU_CONFIG_WORDS] = { 0 };
	struct error error = { 0 };

	tree_load_host(*state, "armv9-server", "");
	assert_ok(pmu_list_with_branches(*state, &pmus, NULL));
	assert_ok(pmu_set_cycles_event(*state, pmus.items, config, NULL));
	assert_int_equal(config[0], 0x11);

	tree_apply(*state,
		   CORE "0/events/cpu_cycles\n" CORE "0/events/cpu-cycles = event=0x3c,long");
	assert_ok(pmu_set_cycles_event(*state, pmus.items, config, NULL));
	assert_int_equal(config[0], 0x3c);
	assert_int_equal(config[1], 1);

	tree_apply(*state, CORE "0/events/cpu-cycles = umask=1");
	assert_int_equal(pmu_set_cycles_event(*state, pmus.items, config, &error), -EINVAL);
	assert_contains(error.message, "no option umask");
	tree_apply(*state, CORE "0/events");
	assert_int_equal(pmu_set_cycles_event(*state, pmus.items, config, &error), -ENOENT);
	assert_contains(error.message, "no event for CPU cycles");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		tree_test(pmus_come_in_numerical_order_with_their_cpus),
		tree_test(finding_none_is_no_error),
		tree_test(a_damaged_pmu_is_named),
		tree_test(capabilities_are_numbers),
		tree_test(options_land_in_their_bits),
		tree_test(a_refused_option_says_what_would_do),
		tree_test(formats_that_cannot_be_expressed_are_left_out),
		tree_test(cpus_are_described),
		tree_test(cs_etm_has_the_cpus_that_it_links_to),
		tree_test(branch_pmus_are_found_by_their_capability),
		tree_test(the_cycles_event_goes_through_the_formats),
	};

	return cmocka_run_group_tests_name("pmu", tests, NULL, NULL);
}
