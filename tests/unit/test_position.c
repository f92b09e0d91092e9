/* The position of a ring, against a model of the SPE driver in snapshot mode. */
#include "record/position.h"
#include "unit.h"

#define SEEDS 300
#define STOPS 40

/* A record is its length, its serial number and a filler. Padding is zeros. */
#define MIN_RECORD 8
#define FILLER 0xee

struct notice {
	uint64_t end, size;
};

struct driver {
	enum head_kind kind;
	uint64_t size, max_record;
	uint8_t *ring;
	uint64_t written; /* records and padding */
	uint64_t run_start;
	VEC(uint64_t) starts; /* of each record, by serial number */
	VEC(struct notice) notices;
};

struct bench {
	uint64_t seed;
	struct driver driver;
	struct position position;
	unsigned loss_percent;
	unsigned heads_at_size;

	/* The rolling reader. */
	uint64_t read_until, accounted, next_serial, missed_records;
};

static uint64_t random_below(struct bench *bench, uint64_t limit)
{
	return random_next(&bench->seed) % limit;
}

static uint64_t room_in_half(const struct driver *driver)
{
	return driver->size / 2 - driver->written % (driver->size / 2);
}

/* A wrapped head is the hardware's offset, which stands at the ring's size once that is full. */
static uint64_t head_of(const struct driver *driver)
{
	if (driver->kind == HEAD_MONOTONIC || driver->written == 0)
		return driver->written;
	if (driver->written % driver->size == 0 && driver->written > driver->run_start)
		return driver->size;
	return driver->written % driver->size;
}

static void begin_run(struct driver *driver)
{
	uint64_t room = room_in_half(driver);

	if (room < driver->max_record) {
		memset(driver->ring + driver->written % driver->size, 0, room);
		driver->written += room;
	}
	driver->run_start = driver->written;
}

static void end_run(struct driver *driver)
{
	struct notice notice = { head_of(driver), driver->written - driver->run_start };

	if (notice.size)
		assert_ok(VEC_PUSH(&driver->notices, notice));
}

/* The hardware interrupts once the largest record would no longer fit the half. */
static void write_record(struct driver *driver, uint16_t length)
{
	uint8_t *record = driver->ring + driver->written % driver->size;
	uint32_t serial = (uint32_t)driver->starts.count;
	bool fills_half = room_in_half(driver) - length < driver->max_record;

	memset(record, FILLER, length);
	record[0] = 1;
	memcpy(record + 1, &length, sizeof(length));
	memcpy(record + 3, &serial, sizeof(serial));
	assert_ok(VEC_PUSH(&driver->starts, driver->written));
	driver->written += length;
	if (fills_half) {
		end_run(driver);
		begin_run(driver);
	}
}

static void drain(struct bench *bench)
{
	VEC_FOREACH (notice, &bench->driver.notices) {
		uint64_t before = bench->position.value;

		if (random_below(bench, 100) < bench->loss_percent)
			position_note_lost_records(&bench->position);
		else
			position_note_run(&bench->position, notice->end, notice->size, 0);
		assert_true(bench->position.value >= before);
		bench->heads_at_size +=
			bench->driver.kind == HEAD_WRAPPED && notice->end == bench->driver.size;
	}
	bench->driver.notices.count = 0;
}

static void stop(struct bench *bench)
{
	end_run(&bench->driver);
	drain(bench);

	uint64_t before = bench->position.value;

	position_note_head(&bench->position, head_of(&bench->driver));
	assert_true(bench->position.value >= before);
}

static void write_any_record(struct bench *bench)
{
	uint64_t longest = bench->driver.max_record;

	write_record(&bench->driver,
		     (uint16_t)(random_below(bench, 4)
					? MIN_RECORD + random_below(bench, longest - MIN_RECORD)
					: longest));
}

/* Anything from no record to several laps, and then a stop. */
static void run_a_while(struct bench *bench)
{
	uint64_t size = bench->driver.size;
	uint64_t limits[] = { 2, size / 16, size / 2, size + size / 4, 4 * size };
	uint64_t limit = limits[random_below(bench, ARRAY_SIZE(limits))];
	uint64_t goal = bench->driver.written + random_below(bench, limit);

	begin_run(&bench->driver);
	while (bench->driver.written < goal)
		write_any_record(bench);
	stop(bench);
}

struct serials {
	uint64_t first, end;
};

/* Fails unless there are only whole records, in sequence, up to the newest that was written. */
static struct serials decode(const struct bench *bench, uint64_t from)
{
	const struct driver *driver = &bench->driver;
	struct serials serials = { driver->starts.count, driver->starts.count };
	bool any = false;

	assert_in_range(bench->position.value - from, 0, driver->size);
	while (from < bench->position.value) {
		const uint8_t *record = driver->ring + from % driver->size;
		uint16_t length = 1;
		uint32_t serial;

		if (record[0]) {
			assert_int_equal(record[0], 1);
			memcpy(&length, record + 1, sizeof(length));
			memcpy(&serial, record + 3, sizeof(serial));
			assert_int_equal(record[length - 1], FILLER);
			if (any)
				assert_int_equal(serial, serials.end);
			serials = (struct serials){ any ? serials.first : serial, serial + 1 };
			any = true;
		}
		from += length;
	}
	assert_int_equal(from, bench->position.value);
	assert_int_equal(serials.end, driver->starts.count);
	return serials;
}

/* A monotonic head comes with trace that has sync marks, so its reader finds a record itself. */
static uint64_t synchronise(const struct bench *bench, uint64_t from)
{
	if (bench->driver.kind == HEAD_WRAPPED)
		return from;
	VEC_FOREACH (start, &bench->driver.starts)
		if (*start >= from)
			return *start;
	return bench->position.value;
}

static void read_what_is_new(struct bench *bench)
{
	struct unread unread = position_unread(&bench->position, bench->read_until);
	struct serials serials = decode(bench, synchronise(bench, unread.from));

	assert_true(serials.first >= bench->next_serial);
	if (!unread.overwritten && !bench->loss_percent)
		assert_int_equal(serials.first, bench->next_serial);
	bench->missed_records += serials.first - bench->next_serial;
	bench->next_serial = serials.end;
	bench->accounted +=
		unread.overwritten + unread.pre_boundary + bench->position.value - unread.from;
	bench->read_until = bench->position.value;
	assert_int_equal(bench->accounted, bench->position.value);
}

static void check_snapshot(const struct bench *bench)
{
	const struct driver *driver = &bench->driver;
	struct unread unread = position_unread(&bench->position, 0);
	uint64_t intact = driver->written - MIN_OF(driver->written, driver->size);
	uint64_t certain =
		driver->kind == HEAD_WRAPPED ? ROUND_UP(intact, driver->size / 2) : intact;
	struct serials serials = decode(bench, synchronise(bench, unread.from));

	assert_int_equal(bench->position.value, driver->written);
	assert_int_equal(position_wraps(&bench->position), driver->written / driver->size);
	assert_int_equal(unread.overwritten, intact);
	assert_in_range(unread.from, intact, certain);
	assert_true(serials.first == 0 || driver->starts.items[serials.first - 1] < unread.from);
}

static struct bench bench_new(enum head_kind kind, uint64_t size, uint64_t max_record)
{
	struct bench bench = { .driver = { .kind = kind,
					   .size = size,
					   .max_record = max_record,
					   .ring = malloc(size) },
			       .position = { .kind = kind, .size = size } };

	assert_non_null(bench.driver.ring);
	memset(bench.driver.ring, FILLER, size);
	return bench;
}

static struct bench bench_of_seed(uint64_t seed)
{
	static const uint64_t max_records[] = { 16, 64, 256, 2048 };
	struct bench bench = bench_new(seed % 3 ? HEAD_WRAPPED : HEAD_MONOTONIC,
				       8 * KIB << seed / 4 % 2, max_records[seed % 4]);

	bench.seed = seed;
	return bench;
}

static void bench_clear(struct bench *bench)
{
	free(bench->driver.ring);
	free(bench->driver.starts.items);
	free(bench->driver.notices.items);
	position_clear(&bench->position);
}

TEST(snapshots_and_a_rolling_reader_get_each_record_once)
{
	unsigned heads_at_size = 0;

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		SCOPED(bench_clear) struct bench bench = bench_of_seed(seed);

		for (int i = 0; i < STOPS; i++) {
			run_a_while(&bench);
			check_snapshot(&bench);
			if (random_below(&bench, 3))
				read_what_is_new(&bench);
		}
		heads_at_size += bench.heads_at_size;
	}
	assert_true(heads_at_size > 0);
}

static void write_records(struct bench *bench, uint64_t count)
{
	begin_run(&bench->driver);
	for (uint64_t i = 0; i < count; i++)
		write_record(&bench->driver, 64);
	stop(bench);
}

TEST(an_advance_of_whole_rings_is_not_taken_for_none)
{
	for (unsigned variant = 0; variant < 16; variant++) {
		SCOPED(bench_clear)
		struct bench bench =
			bench_new(variant & 1 ? HEAD_WRAPPED : HEAD_MONOTONIC, 8192, 64);
		uint64_t lead = variant & 2 ? 5 : 0;
		uint64_t laps = variant / 4;

		write_records(&bench, lead);
		read_what_is_new(&bench);
		write_records(&bench, laps * 128);
		assert_int_equal(bench.position.value, lead * 64 + laps * 8192);
		check_snapshot(&bench);
		read_what_is_new(&bench);
		if (laps <= 1)
			assert_int_equal(bench.missed_records, 0);
	}
}

TEST(a_head_equal_to_the_size_means_offset_zero)
{
	struct position position = { .kind = HEAD_WRAPPED, .size = 8192 };

	for (uint64_t lap = 1; lap <= 3; lap++) {
		position_note_run(&position, 4096, 4096, 0);
		position_note_run(&position, 8192, 4096, 0);
		position_note_head(&position, 8192);
		position_note_head(&position, 0);
		assert_int_equal(position.value, lap * 8192);
		assert_int_equal(position_unread(&position, 0).from, (lap - 1) * 8192);
	}
	position_clear(&position);
}

TEST(an_earlier_stop_is_a_boundary_that_lengthens_the_history)
{
	SCOPED(bench_clear) struct bench bench = bench_new(HEAD_WRAPPED, 8192, 64);

	write_records(&bench, 10);
	write_records(&bench, 125);
	assert_int_equal(position_unread(&bench.position, 0).overwritten, 7 * 64);
	assert_int_equal(position_unread(&bench.position, 0).from, 10 * 64);
}

TEST(lost_notices_cost_history_but_never_give_a_wrong_or_repeated_record)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		SCOPED(bench_clear) struct bench bench = bench_of_seed(seed);

		for (int i = 0; i < STOPS; i++) {
			bench.loss_percent = (unsigned[]){ 1, 30, 100 }[random_below(&bench, 3)];
			run_a_while(&bench);
			assert_true(bench.position.value <= bench.driver.written);
			decode(&bench,
			       synchronise(&bench, position_unread(&bench.position, 0).from));
			if (random_below(&bench, 3))
				read_what_is_new(&bench);
		}
	}
}

/* The reader hears only of finished runs, and the hardware writes on while it is being woken. */
TEST(a_reader_that_comes_when_a_half_is_crossed_misses_nothing)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		uint64_t max_record = UINT64_C(64) << seed % 6;
		SCOPED(bench_clear)
		struct bench bench = bench_new(HEAD_WRAPPED, 8 * KIB << seed / 6 % 4, max_record);
		unsigned turns = 0;

		bench.seed = seed;
		while (bench.driver.written < 20 * bench.driver.size) {
			write_any_record(&bench);
			drain(&bench);
			if (!position_crossed_half(&bench.position, bench.read_until))
				continue;
			for (uint64_t late =
				     random_below(&bench, bench.driver.size / 2 / max_record);
			     late > 0; late--)
				write_any_record(&bench);
			stop(&bench);
			read_what_is_new(&bench);
			assert_false(position_crossed_half(&bench.position, bench.read_until));
			begin_run(&bench.driver);
			turns++;
		}
		assert_int_equal(bench.missed_records, 0);
		assert_in_range(turns, 20, 80);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(snapshots_and_a_rolling_reader_get_each_record_once),
		cmocka_unit_test(an_advance_of_whole_rings_is_not_taken_for_none),
		cmocka_unit_test(a_head_equal_to_the_size_means_offset_zero),
		cmocka_unit_test(an_earlier_stop_is_a_boundary_that_lengthens_the_history),
		cmocka_unit_test(
			lost_notices_cost_history_but_never_give_a_wrong_or_repeated_record),
		cmocka_unit_test(a_reader_that_comes_when_a_half_is_crossed_misses_nothing),
	};

	return cmocka_run_group_tests_name("position", tests, NULL, NULL);
}
