#include "base/cpulist.h"
#include "unit.h"

static struct cpulist list_of(const char *text)
{
	struct cpulist list = { 0 };

	assert_ok(cpulist_parse(text, &list, NULL));
	return list;
}

TEST(lists_come_back_in_the_kernels_notation)
{
	static const char *const pairs[][2] = {
		{ "0", "0" },	      { "0-3,8\n", "0-3,8" }, { "8, 2 - 3, 1", "1-3,8" },
		{ "63,64", "63-64" }, { "0-4095", "0-4095" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct cpulist list = list_of(pairs[i][0]);

		assert_string_equal(cpulist_format(&list).text, pairs[i][1]);
	}
}

TEST(malformed_lists_are_refused)
{
	static const char *const texts[] = { "",   "a",	   "3-1",  "1-",
					     "-1", "1,,2", "4096", "99999999999999999999" };
	struct cpulist list;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_int_equal(cpulist_parse(texts[i], &list, NULL), -EINVAL);
}

TEST(iteration_crosses_words)
{
	static const int expected[] = { 0, 63, 64, 700, 4095, -1 };
	struct cpulist list = list_of("0,63-64,700,4095");
	const int *next = expected;

	CPULIST_FOREACH (cpu, &list)
		assert_int_equal(cpu, *next++);
	assert_int_equal(*next, -1);
	assert_int_equal(cpulist_count(&list), 5);
	assert_false(cpulist_has(&list, -1));
	assert_false(cpulist_has(&list, MAX_CPUS));
}

TEST(common_members_are_in_both)
{
	struct cpulist a = list_of("0-100"), b = list_of("60-70,200");
	struct cpulist both = cpulist_common(&a, &b);

	assert_string_equal(cpulist_format(&both).text, "60-70");
}

TEST(a_list_too_long_to_write_is_marked_as_cut)
{
	struct cpulist list = { 0 };

	for (int cpu = 0; cpu < MAX_CPUS; cpu += 2)
		cpulist_add(&list, cpu);
	assert_contains(cpulist_format(&list).text, "...");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_come_back_in_the_kernels_notation),
		cmocka_unit_test(malformed_lists_are_refused),
		cmocka_unit_test(iteration_crosses_words),
		cmocka_unit_test(common_members_are_in_both),
		cmocka_unit_test(a_list_too_long_to_write_is_marked_as_cut),
	};

	return cmocka_run_group_tests_name("cpulist", tests, NULL, NULL);
}
