/* Profiles of more distinct addresses than fit. */
#include "profile/summary.h"
#include "spe_trace.h"

#define MAX_SITES 64
#define RARE_ADDRESSES 5000
#define HOT_PC (USER_PC - 4)

/* Every other record is at one address, and each of the rest at an address of its own. */
static struct capture *make_capture(void)
{
	struct capture *capture = capture_new(SOURCE_SPE);
	byte_buffer trace = { 0 };

	for (uint64_t i = 0; i < RARE_ADDRESSES; i++) {
		put_load(&trace, HOT_PC, i);
		put_load(&trace, USER_PC + 4 * i, i);
	}

	struct chunk chunk = { .bytes = { .memory = trace.items, .size = trace.count },
			       .cpu = CPU_ANY,
			       .tid = TID_UNKNOWN };

	assert_ok(capture_own_memory(capture, trace.items));
	assert_ok(VEC_PUSH(&capture->chunks, chunk));
	return capture;
}

static struct profile *make_profile(const struct capture *capture, size_t max_sites)
{
	struct profile *profile = profile_new(max_sites);

	assert_ok(profile_add_capture(profile, capture, NULL, NULL, NULL));
	return profile;
}

static json_t *summarise(const struct profile *profile, const struct capture *capture)
{
	AUTO(symbolizer_free) struct symbolizer *symbolizer = symbolizer_new_saved();
	json_t *summary = NULL;

	assert_ok(
		summary_of_profile(profile, capture, symbolizer, &QUERY_DEFAULTS, &summary, NULL));
	return summary;
}

static const json_t *first_of(const json_t *object, const char *key)
{
	return json_array_get(json_object_get(object, key), 0);
}

TEST(the_rarest_addresses_are_folded_and_the_totals_stay_exact)
{
	AUTO(capture_free) struct capture *capture = make_capture();
	AUTO(profile_free) struct profile *small = make_profile(capture, MAX_SITES);
	AUTO(profile_free) struct profile *large = make_profile(capture, PROFILE_DEFAULT_MAX_SITES);
	AUTO(json_decref) json_t *folded = summarise(small, capture);
	AUTO(json_decref) json_t *exact = summarise(large, capture);
	const json_t *quality = json_object_get(folded, "quality");

	assert_in_range(small->table.sites.count, 2, MAX_SITES);
	assert_int_equal(large->table.sites.count, RARE_ADDRESSES + 1);
	assert_true(
		json_equal(json_object_get(folded, "totals"), json_object_get(exact, "totals")));
	assert_true(json_equal(first_of(folded, "addresses"), first_of(exact, "addresses")));
	assert_int_equal(json_get_count(first_of(folded, "addresses"), "samples"), RARE_ADDRESSES);
	assert_float_equal(json_get_number(quality, "folded_share"), 0.5, 0.01);
	assert_contains(json_string_value(first_of(quality, "warnings")), "over 64 distinct");
	assert_null(first_of(json_object_get(exact, "quality"), "warnings"));
}

TEST(merging_keeps_to_the_cap)
{
	AUTO(capture_free) struct capture *capture = make_capture();
	AUTO(profile_free) struct profile *sum = make_profile(capture, MAX_SITES);
	AUTO(profile_free) struct profile *more = make_profile(capture, PROFILE_DEFAULT_MAX_SITES);

	assert_ok(profile_merge(sum, more));

	struct counts totals = profile_totals(sum);

	assert_in_range(sum->table.sites.count, 2, MAX_SITES);
	assert_int_equal(totals.of[COUNT_LOADS], 4 * RARE_ADDRESSES);
	assert_int_equal(totals.of[COUNT_WEIGHT], 12 * totals.of[COUNT_LOADS]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_rarest_addresses_are_folded_and_the_totals_stay_exact),
		cmocka_unit_test(merging_keeps_to_the_cap),
	};

	return cmocka_run_group_tests_name("spe_profile", tests, NULL, NULL);
}
