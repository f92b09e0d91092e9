#include <inttypes.h>

#include "base/file.h"
#include "decode/spe/packet.h"
#include "decode/spe/record.h"
#include "spe_trace.h"

#define PAYLOAD UINT64_C(0x8877665544332211)

static const struct {
	unsigned first, last;
	enum spe_packet_kind kind;
	unsigned payload_size;
} headers[] = {
	{ 0x00, 0x00, SPE_PAD, 0 },	    { 0x01, 0x01, SPE_END, 0 },
	{ 0x71, 0x71, SPE_TIMESTAMP, 8 },   { 0x42, 0x42, SPE_EVENTS, 1 },
	{ 0x52, 0x52, SPE_EVENTS, 2 },	    { 0x62, 0x62, SPE_EVENTS, 4 },
	{ 0x72, 0x72, SPE_EVENTS, 8 },	    { 0x43, 0x43, SPE_DATA_SOURCE, 1 },
	{ 0x53, 0x53, SPE_DATA_SOURCE, 2 }, { 0x63, 0x63, SPE_DATA_SOURCE, 4 },
	{ 0x73, 0x73, SPE_DATA_SOURCE, 8 }, { 0x64, 0x67, SPE_CONTEXT, 4 },
	{ 0x48, 0x4b, SPE_OPERATION, 1 },   { 0xb0, 0xb7, SPE_ADDRESS, 8 },
	{ 0x98, 0x9f, SPE_COUNTER, 2 },
};

static struct spe_packet expected_for(unsigned header)
{
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		unsigned size = headers[i].payload_size;

		if (header >= headers[i].first && header <= headers[i].last)
			return (struct spe_packet){ headers[i].kind, header - headers[i].first, 1,
						    size,
						    size ? PAYLOAD & UINT64_MAX >> (64 - 8 * size)
							 : 0 };
	}
	return (struct spe_packet){ .kind = SPE_BAD, .header_size = 1 };
}

/* Also tries every cut, each in memory of just that size, so that ASan sees a read past it. */
static void check_packet(const uint8_t *bytes, size_t needed, struct spe_packet expected)
{
	struct spe_packet packet;

	for (size_t size = 1; size < needed; size++) {
		AUTO(free) uint8_t *cut = malloc(size);

		memcpy(cut, bytes, size);
		assert_int_equal(spe_packet_parse(cut, size, 0, &packet), 0);
	}
	assert_int_equal(spe_packet_parse(bytes, needed, 0, &packet),
			 expected.header_size + expected.payload_size);
	assert_int_equal(packet.kind, expected.kind);
	assert_int_equal(packet.index, expected.index);
	assert_int_equal(packet.payload_size, expected.payload_size);
	assert_int_equal(packet.payload, expected.payload);
}

TEST(every_short_header_parses_whole_or_not_at_all)
{
	for (unsigned header = 0; header < 256; header++) {
		struct spe_packet expected = expected_for(header);
		uint8_t bytes[9] = { (uint8_t)header };

		memcpy(bytes + 1, &(uint64_t){ PAYLOAD }, 8);
		if (header >> 2 != HEADER_EXTENSION >> 2)
			check_packet(bytes, 1 + expected.payload_size, expected);
	}
}

TEST(an_extended_header_widens_only_addresses_and_counters)
{
	for (unsigned high = 0; high < 4; high++) {
		for (unsigned second = 1; second < 256; second++) {
			struct spe_packet expected = expected_for(second);
			uint8_t bytes[10] = { (uint8_t)(HEADER_EXTENSION + high), (uint8_t)second };

			memcpy(bytes + 2, &(uint64_t){ PAYLOAD }, 8);
			expected.index += 8 * high;
			expected.header_size = 2;
			if (expected.kind != SPE_ADDRESS && expected.kind != SPE_COUNTER)
				expected = expected_for(HEADER_UNDEFINED);
			check_packet(bytes, 2 + expected.payload_size, expected);
		}
	}
}

TEST(an_alignment_packet_skips_to_a_multiple_of_the_position)
{
	for (unsigned power = 1; power < 4; power++) {
		const uint8_t bytes[16] = { (uint8_t)(HEADER_EXTENSION + power) };
		size_t alignment = (size_t)2 << power;
		struct spe_packet packet;

		for (size_t at = 0; at + 2 <= alignment; at++) {
			assert_int_equal(spe_packet_parse(bytes, sizeof(bytes), 4096 + at, &packet),
					 alignment - at);
			assert_int_equal(packet.kind, SPE_ALIGNMENT);
		}
	}
}

static void describe_events(FILE *out, uint64_t bits)
{
	static const char *const names[] = {
		"EXCEPTION-GEN", "RETIRED",    "L1D-ACCESS",	"L1D-REFILL",
		"TLB-ACCESS",	 "TLB-REFILL", "NOT-TAKEN",	"MISPRED",
		"LLC-ACCESS",	 "LLC-REFILL", "REMOTE-ACCESS", "ALIGNMENT",
	};

	fputs("EV", out);
	for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++)
		if (bits & BIT(bit))
			fprintf(out, " %s", names[bit]);
}

static void describe_operation(FILE *out, struct spe_operation operation)
{
	if (spe_is_branch(operation))
		fprintf(out, "B%s%s", spe_operation_is(operation, SPE_CONDITIONAL) ? " COND" : "",
			spe_operation_is(operation, SPE_INDIRECT) ? " IND" : "");
	else
		fprintf(out, "%s %s", spe_is_load(operation) ? "LD" : "ST",
			text_equal(spe_subclass_name(operation), "general") ? "GP-REG" : "?");
}

static void describe_address(FILE *out, const struct spe_packet *packet)
{
	struct spe_record record = { .fields[SPE_PC] = packet->payload };

	if (packet->index == SPE_VIRTUAL_ADDRESS)
		fprintf(out, "VA 0x%" PRIx64, packet->payload);
	else
		fprintf(out, "%s 0x%" PRIx64 " el%u ns=%d", packet->index == SPE_PC ? "PC" : "TGT",
			spe_address(&record, SPE_PC) & (BIT(56) - 1),
			spe_exception_level(&record, SPE_PC), (int)(packet->payload >> 63));
}

/* In the words of perf's listing. */
static void describe(FILE *out, const struct spe_packet *packet)
{
	static const char *const counters[32] = { "TOT", "ISSUE", "XLAT" };

	switch (packet->kind) {
	case SPE_TIMESTAMP:
		fprintf(out, "TS %" PRIu64, packet->payload);
		break;
	case SPE_EVENTS:
		describe_events(out, packet->payload);
		break;
	case SPE_DATA_SOURCE:
		fprintf(out, "DATA-SOURCE %" PRIu64, packet->payload);
		break;
	case SPE_CONTEXT:
		fprintf(out, "CONTEXT 0x%" PRIx64 " el%u", packet->payload, packet->index + 1);
		break;
	case SPE_OPERATION:
		describe_operation(out,
				   (struct spe_operation){ (uint8_t)(HEADER_OTHER + packet->index),
							   (uint8_t)packet->payload });
		break;
	case SPE_ADDRESS:
		describe_address(out, packet);
		break;
	case SPE_COUNTER:
		fprintf(out, "LAT %" PRIu64 " %s", packet->payload, counters[packet->index]);
		break;
	default:
		fputs(packet->kind == SPE_END ? "END" : "Bad packet!", out);
	}
}

/* The listing's next packet other than padding; its offset, or -1 at the end. */
static long next_listed(FILE *listing, char *words, size_t size)
{
	const size_t words_column = 62;
	char line[256];

	while (fgets(line, sizeof(line), listing)) {
		line[strcspn(line, "\n")] = '\0';
		text_copy(words, size, line + words_column);
		if (!text_equal(words, "PAD"))
			return strtol(line + 1, NULL, 16);
	}
	return -1;
}

static void compare_with_listing(const char *stem)
{
	SCOPED(buffer_clear) byte_buffer raw = { 0 };
	AUTO(fclose) FILE *listing = fopen(PATH("%s.txt", stem), "re");
	char theirs[128];

	assert_non_null(listing);
	assert_ok(file_read_all(PATH("%s.raw", stem), MIB, &raw));
	for (size_t at = 0, size; at < raw.count; at += size) {
		struct spe_packet packet;
		char ours[128] = "";

		size = spe_packet_parse(raw.items + at, raw.count - at, at, &packet);
		assert_int_not_equal(size, 0);
		if (packet.kind == SPE_PAD)
			continue;

		FILE *out = fmemopen(ours, sizeof(ours), "w");

		describe(out, &packet);
		fclose(out);
		assert_int_equal(next_listed(listing, theirs, sizeof(theirs)), at);
		assert_string_equal(ours, theirs);
	}
	assert_int_equal(next_listed(listing, theirs, sizeof(theirs)), -1);
}

TEST(real_packets_match_the_listings_of_perf)
{
	static const char *const names[] = { "hiperf-48-byte",	  "hiperf-damaged",
					     "hiperf-mid-record", "quipper",
					     "windowsperf-end",	  "windowsperf-timestamp" };
	const char *given = getenv("ARMTRACE_CORPUS");
	const char *corpus = given ? given : SOURCE_ROOT "/../shared/corpus";

	if (!file_exists(corpus))
		skip();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		compare_with_listing(PATH("%s/spe/raw/%s", corpus, names[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_short_header_parses_whole_or_not_at_all),
		cmocka_unit_test(an_extended_header_widens_only_addresses_and_counters),
		cmocka_unit_test(an_alignment_packet_skips_to_a_multiple_of_the_position),
		cmocka_unit_test(real_packets_match_the_listings_of_perf),
	};

	return cmocka_run_group_tests_name("spe_packet", tests, NULL, NULL);
}
