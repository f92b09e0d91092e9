/* Putting a copy of a backward ring in order, and cutting a copy into chunks. */
#include "record/ring.h"
#include "unit.h"

#define RING_SIZE 1024

/* The serial number is its type, and every byte of its body. */
static void put_record(byte_buffer *to, uint32_t serial, uint16_t size)
{
	struct perf_event_header header = { .type = serial, .size = size };

	assert_ok(buffer_append(to, &header, sizeof(header)));
	for (size_t i = sizeof(header); i < size; i++)
		assert_ok(VEC_PUSH(to, (uint8_t)serial));
}

/* What a ring of `size` bytes still holds of these records. */
static struct ring_copy backward_copy(const byte_buffer *newest_first, size_t size)
{
	struct ring_copy copy = { .bytes = malloc(size),
				  .size = size,
				  .position = newest_first->count - size,
				  .newest_first = true };

	assert_non_null(copy.bytes);
	memcpy(copy.bytes, newest_first->items, size);
	return copy;
}

TEST(records_come_out_oldest_first_without_the_one_that_was_cut)
{
	for (uint64_t trial = 0; trial < 500; trial++) {
		SCOPED(buffer_clear) byte_buffer ring = { 0 };
		SCOPED(buffer_clear) byte_buffer in_order = { 0 };
		uint64_t seed = trial;
		uint32_t count = 1 + (uint32_t)(trial % 40);
		uint16_t sizes[40];
		size_t whole = 0;

		for (uint32_t i = 0; i < count; i++) {
			sizes[i] = (uint16_t)(8 + random_next(&seed) % 20 * 8);
			put_record(&in_order, i, sizes[i]);
		}
		for (uint32_t i = count; i-- > 0;) {
			put_record(&ring, i, sizes[i]);
			whole = ring.count <= RING_SIZE ? ring.count : whole;
		}

		size_t held = MIN_OF(ring.count, RING_SIZE);
		SCOPED(ring_copy_clear) struct ring_copy copy = backward_copy(&ring, held);

		/* The second time must change nothing. */
		for (int again = 0; again < 2; again++) {
			assert_ok(ring_copy_finish(&copy));
			assert_int_equal(copy.size, whole);
			assert_int_equal(copy.position, ring.count - whole);
			assert_int_equal(copy.unread.pre_boundary, held - whole);
			assert_memory_equal(copy.bytes, in_order.items + copy.position, whole);
		}
	}
}

TEST(a_header_without_a_size_ends_the_records)
{
	SCOPED(buffer_clear) byte_buffer ring = { 0 };

	put_record(&ring, 1, 24);
	assert_ok(buffer_append_zeros(&ring, 40));

	SCOPED(ring_copy_clear) struct ring_copy copy = backward_copy(&ring, ring.count);

	assert_ok(ring_copy_finish(&copy));
	assert_int_equal(copy.size, 24);
	assert_int_equal(copy.unread.pre_boundary, 40);
}

TEST(a_truncated_run_ends_its_chunk)
{
	AUTO(capture_free) struct capture *capture = capture_new(SOURCE_SPE);
	SCOPED(ring_copy_clear)
	struct ring_copy copy = { .bytes = calloc(1, 100), .size = 100, .position = 5000 };

	assert_ok(VEC_PUSH(&copy.marks, (struct mark){ 5030, PERF_AUX_FLAG_TRUNCATED, 0 }));
	assert_ok(ring_copy_add_to(&copy, 3, false, capture));
	assert_int_equal(capture->chunks.count, 2);

	const struct chunk *chunks = capture->chunks.items;

	assert_int_equal(chunks[0].bytes.size, 30);
	assert_int_equal(chunks[0].flags, PERF_AUX_FLAG_TRUNCATED);
	assert_int_equal(chunks[1].position, 5030);
	assert_int_equal(chunks[1].bytes.offset, 30);
	assert_int_equal(chunks[1].bytes.size, 70);
	assert_int_equal(chunks[1].start, CHUNK_AT_RECORD);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_out_oldest_first_without_the_one_that_was_cut),
		cmocka_unit_test(a_header_without_a_size_ends_the_records),
		cmocka_unit_test(a_truncated_run_ends_its_chunk),
	};

	return cmocka_run_group_tests_name("ring_copy", tests, NULL, NULL);
}
