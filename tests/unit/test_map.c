#include "base/map.h"
#include "unit.h"

#define KEYS 600

/* The plain array holds each key's value, or 0 while it is absent. */
static void assert_same(const struct map *map, const uint64_t *plain)
{
	size_t present = 0, visited = 0;

	for (size_t i = 0; i < KEYS; i++) {
		const struct map_slot *slot = map_find(map, KEY(i / 8, i % 8));

		assert_int_equal(slot != NULL, plain[i] != 0);
		assert_int_equal(slot ? slot->number : 0, plain[i]);
		present += plain[i] != 0;
	}
	MAP_FOREACH (slot, map)
		visited++;
	assert_int_equal(map->count, present);
	assert_int_equal(visited, present);
}

static bool is_multiple(struct map_slot *slot, void *divisor)
{
	return slot->number % *(uint64_t *)divisor == 0;
}

static void insert_some(struct map *map, uint64_t *plain, uint64_t *seed, size_t keys)
{
	for (uint64_t left = random_next(seed) % keys; left > 0; left--) {
		size_t i = random_next(seed) % keys;
		struct map_slot *slot = map_insert(map, KEY(i / 8, i % 8));

		assert_int_equal(slot->number, plain[i]);
		slot->number = plain[i] = 1 + random_next(seed) % 1000;
	}
}

static void remove_some(struct map *map, uint64_t *plain, uint64_t *seed)
{
	uint64_t divisor = 1 + random_next(seed) % 6;

	map_remove_if(map, is_multiple, &divisor);
	for (size_t i = 0; i < KEYS; i++)
		if (plain[i] % divisor == 0)
			plain[i] = 0;
}

TEST(a_zeroed_map_is_empty)
{
	uint64_t plain[KEYS] = { 0 }, seed = 1;
	struct map map = { 0 };

	remove_some(&map, plain, &seed);
	assert_same(&map, plain);
}

/* Small tables matter, since their runs of slots often wrap round the end. */
TEST(it_agrees_with_a_plain_array)
{
	for (size_t keys = 1; keys <= KEYS; keys += 1 + keys / 8) {
		uint64_t plain[KEYS] = { 0 }, seed = keys;
		struct map map = { 0 };

		for (int round = 0; round < 60; round++) {
			insert_some(&map, plain, &seed, keys);
			assert_same(&map, plain);
			remove_some(&map, plain, &seed);
			assert_same(&map, plain);
		}
		map_clear(&map);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_zeroed_map_is_empty),
		cmocka_unit_test(it_agrees_with_a_plain_array),
	};

	return cmocka_run_group_tests_name("map", tests, NULL, NULL);
}
