#include "base/json.h"
#include "unit.h"

#define MARK "\xef\xbf\xbd"

static void assert_becomes(const char *bytes, const char *expected)
{
	AUTO(json_decref) json_t *text = json_text(bytes);

	assert_true(json_is_string(text));
	assert_string_equal(json_string_value(text), expected);
}

TEST(bad_utf8_is_marked_and_the_rest_is_kept)
{
	assert_becomes("caf\xc3\xa9 \xf0\x9f\x90\x8d", "caf\xc3\xa9 \xf0\x9f\x90\x8d");
	assert_becomes("\xc3\xa9\xffz", "\xc3\xa9" MARK "z");
	assert_becomes("cut \xe2\x82", "cut " MARK MARK);
	assert_becomes("overlong \xc0\xaf", "overlong " MARK MARK);
	assert_becomes("surrogate \xed\xa0\x80", "surrogate " MARK MARK MARK);
	assert_becomes("too high \xf4\x90\x80\x80", "too high " MARK MARK MARK MARK);
}

TEST(any_bytes_give_text_that_jansson_accepts)
{
	uint64_t seed = 1;

	for (int i = 0; i < 50000; i++) {
		uint64_t bytes[2] = { random_next(&seed) | UINT64_C(0x8080808080), 0 };
		AUTO(json_decref) json_t *text = json_text((const char *)bytes);

		assert_true(json_is_string(text));
	}
}

TEST(what_is_unknown_is_null)
{
	assert_true(json_is_null(json_text(NULL)));
	assert_true(json_is_null(json_text_or_null("")));
	assert_true(json_is_null(json_time(0)));
	assert_true(json_is_null(json_share(1, 0)));
}

TEST(large_numbers_survive)
{
	AUTO(json_decref) json_t *object = json_object();

	assert_ok(json_put(object, "address", json_hex(UINT64_MAX)));
	assert_ok(json_put(object, "count", json_count(UINT64_MAX)));
	assert_int_equal(json_get_hex(object, "address"), UINT64_MAX);
	assert_int_equal(json_get_count(object, "count"), INT64_MAX);
	assert_int_equal(json_get_count(object, "missing"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_utf8_is_marked_and_the_rest_is_kept),
		cmocka_unit_test(any_bytes_give_text_that_jansson_accepts),
		cmocka_unit_test(what_is_unknown_is_null),
		cmocka_unit_test(large_numbers_survive),
	};

	return cmocka_run_group_tests_name("json", tests, NULL, NULL);
}
