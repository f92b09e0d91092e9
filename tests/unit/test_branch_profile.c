/* Profiles of branch stacks: adding them, bounding them, and hiding their addresses. */
#include "profile/summary.h"
#include "unit.h"

#define HOT 0x1000
#define SAMPLES 100

/* Each sample has the hot edge, and a mispredicted one of its own. */
static struct capture *make_capture(void)
{
	struct capture *capture = capture_new(SOURCE_BRANCH);
	struct capture_event event = { .attr.perf.sample_type =
					       PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK };
	byte_buffer bytes = { 0 };

	for (uint64_t i = 0; i < SAMPLES; i++) {
		struct {
			struct perf_event_header header;
			uint64_t ip, count;
			struct perf_branch_entry entries[2];
		} record = {
			{ PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof(record) },
			HOT,
			2,
			{ { .from = HOT, .to = HOT + 64, .type = PERF_BR_CALL },
			  { .from = 0x2000 + 4 * i,
			    .to = HOT,
			    .type = PERF_BR_COND,
			    .mispred = 1 } },
		};

		assert_ok(buffer_append(&bytes, &record, sizeof(record)));
	}
	assert_ok(VEC_PUSH(&capture->events, event));
	assert_ok(capture_own_memory(capture, bytes.items));
	assert_ok(VEC_PUSH(&capture->chunks, (struct chunk){ .bytes = { .memory = bytes.items,
									.size = bytes.count } }));
	return capture;
}

static json_t *summarise_twice(size_t max_sites)
{
	AUTO(capture_free) struct capture *capture = make_capture();
	AUTO(symbolizer_free) struct symbolizer *symbolizer = symbolizer_new_saved();
	AUTO(profile_free) struct profile *sum = profile_new(max_sites);
	AUTO(profile_free) struct profile *more = profile_new(max_sites);
	json_t *summary = NULL;

	assert_ok(profile_add_capture(sum, capture, NULL, NULL, NULL));
	assert_ok(profile_add_capture(more, capture, NULL, NULL, NULL));
	assert_ok(profile_merge(sum, more));
	assert_ok(
		summary_of_profile(sum, capture, symbolizer, &(struct query){ 0 }, &summary, NULL));
	return summary;
}

static void assert_counts_exact(const json_t *summary)
{
	const json_t *totals = json_object_get(summary, "totals");
	const json_t *types = json_object_get(summary, "branch_types");
	const json_t *hottest = json_array_get(json_object_get(summary, "edges"), 0);

	assert_int_equal(json_get_count(totals, "samples"), 2 * SAMPLES);
	assert_int_equal(json_get_count(totals, "branches"), 4 * SAMPLES);
	assert_int_equal(json_get_count(totals, "mispredicted"), 2 * SAMPLES);
	assert_int_equal(json_get_count(json_object_get(types, "conditional"), "branches"),
			 2 * SAMPLES);
	assert_int_equal(json_get_count(hottest, "branches"), 2 * SAMPLES);
	assert_true(json_get_number(hottest, "share") == 0.5);
}

TEST(profiles_add)
{
	AUTO(json_decref) json_t *summary = summarise_twice(PROFILE_DEFAULT_MAX_SITES);

	assert_counts_exact(summary);
	assert_int_equal(json_array_size(json_object_get(summary, "edges")), SAMPLES + 1);
	assert_int_equal(json_array_size(json_object_get(summary, "mispredicted_edges")), SAMPLES);
}

TEST(rare_edges_are_dropped_and_the_summary_says_so)
{
	AUTO(json_decref) json_t *summary = summarise_twice(32);
	AUTO(free) char *text = json_dumps(summary, 0);

	assert_counts_exact(summary);
	assert_in_range(json_array_size(json_object_get(summary, "edges")), 1, 9);
	assert_contains(text, "distinct edges");
}

TEST(no_address_is_left_for_a_reader_who_may_not_see_them)
{
	AUTO(json_decref) json_t *summary = summarise_twice(PROFILE_DEFAULT_MAX_SITES);
	AUTO(json_decref) json_t *public = summary_without_addresses(summary);
	AUTO(free) char *original = json_dumps(summary, 0);
	AUTO(free) char *text = json_dumps(public, 0);

	assert_counts_exact(public);
	assert_null(strstr(text, "0x"));
	assert_contains(original, "0x1040");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(profiles_add),
		cmocka_unit_test(rare_edges_are_dropped_and_the_summary_says_so),
		cmocka_unit_test(no_address_is_left_for_a_reader_who_may_not_see_them),
	};

	return cmocka_run_group_tests_name("branch_profile", tests, NULL, NULL);
}
