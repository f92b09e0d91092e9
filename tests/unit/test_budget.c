/* The rolling summary's budget of CPU time. */
#include "base/clock.h"
#include "rolling/budget.h"
#include "unit.h"

#define START (1000 * NS_PER_SECOND)
#define SPAN (10 * NS_PER_SECOND)

/* Works in steps of a millisecond for as long as it may, and returns how many. */
static unsigned spend_all(struct budget *budget, uint64_t now)
{
	unsigned steps = 0;

	for (; budget_allows(budget, now, SPAN); steps++)
		budget_charge(budget, NS_PER_MS);
	return steps;
}

TEST(a_greedy_user_gets_its_share_and_no_more)
{
	struct budget budget = { .cpus = 0.02 };
	unsigned steps = 0;

	assert_in_range(spend_all(&budget, START), 200, 201);
	for (uint64_t ms = 1; ms <= 100000; ms++)
		steps += spend_all(&budget, START + ms * NS_PER_MS);
	assert_in_range(steps, 1999, 2001);
}

TEST(savings_are_limited_to_one_span)
{
	struct budget budget = { .cpus = 0.5 };

	spend_all(&budget, START);
	assert_int_equal(spend_all(&budget, START + 100 * SPAN), 5000);
}

TEST(an_overdraft_is_paid_off_first)
{
	struct budget budget = { .cpus = 0.5 };

	spend_all(&budget, START);
	budget_charge(&budget, NS_PER_SECOND);
	assert_false(budget_allows(&budget, START + 1999 * NS_PER_MS, SPAN));
	assert_true(budget_allows(&budget, START + 2001 * NS_PER_MS, SPAN));
}

TEST(a_lowered_budget_takes_the_savings_away)
{
	struct budget budget = { .cpus = 2 };

	assert_true(budget_allows(&budget, START, SPAN));
	budget.cpus = 0.125;
	assert_int_equal(spend_all(&budget, START), 1250);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_greedy_user_gets_its_share_and_no_more),
		cmocka_unit_test(savings_are_limited_to_one_span),
		cmocka_unit_test(an_overdraft_is_paid_off_first),
		cmocka_unit_test(a_lowered_budget_takes_the_savings_away),
	};

	return cmocka_run_group_tests_name("budget", tests, NULL, NULL);
}
