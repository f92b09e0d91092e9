/* What payloads mean. The expectations are written out bit by bit, unlike the decoder's tables. */
#include <stdio.h>

#include "decode/core.h"
#include "decode/spe/record.h"
#include "spe_trace.h"

struct meaning {
	const char *class, *subclass;
	bool traits[SPE_TRAIT_COUNT];
	unsigned vector_bits;
};

static struct meaning meaning_of_other(unsigned v)
{
	struct meaning meaning = { .class = "other" };

	if (v < 8) {
		meaning.subclass = "general";
		meaning.traits[SPE_CONDITIONAL_SELECT] = v & 1;
		meaning.traits[SPE_FLOATING_POINT] = v & 2;
		meaning.traits[SPE_SIMD] = v & 4;
	} else if ((v & 0x89) == 0x08) {
		meaning.subclass = "sve";
		meaning.traits[SPE_FLOATING_POINT] = v & 2;
		meaning.traits[SPE_PREDICATED] = v & 4;
		meaning.vector_bits = 32U << (v / 16 % 8);
	} else if ((v & 0x89) == 0x88) {
		meaning.subclass = "sme";
		meaning.traits[SPE_FLOATING_POINT] = v & 2;
		meaning.vector_bits = 128U << (v / 16 % 8 * 2 + v / 4 % 2);
	}
	return meaning;
}

static struct meaning meaning_of_memory(unsigned v)
{
	static const char *const plain[256] = {
		[0x00] = "general", [0x04] = "simd_fp", [0x10] = "unspecified",
		[0x14] = "tag",	    [0x20] = "memcpy",	[0x30] = "system_register",
	};
	struct meaning meaning = { .class = v & 1 ? "store" : "load",
				   .subclass = v == 0x25 ? "memset" : plain[v & 0xfe] };

	if ((v & 0xe2) == 0x02) {
		meaning.subclass = "extended";
		meaning.traits[SPE_ATOMIC] = v & 4;
		meaning.traits[SPE_EXCLUSIVE] = v & 8;
		meaning.traits[SPE_ACQUIRE_RELEASE] = v & 16;
	} else if ((v & 0x0a) == 0x08) {
		meaning.subclass = "sve";
		meaning.traits[SPE_PREDICATED] = v & 4;
		meaning.traits[SPE_GATHER_SCATTER] = v & 128;
		meaning.vector_bits = 32U << (v / 16 % 8);
	} else if ((v & 0xfa) == 0x40) {
		meaning.subclass = "guarded_stack";
		meaning.traits[SPE_GUARDED_STACK] = true;
	}
	return meaning;
}

static struct meaning meaning_of_branch(unsigned v)
{
	return (struct meaning){ .class = "branch",
				 .traits = { [SPE_CONDITIONAL] = v & 1,
					     [SPE_INDIRECT] = v & 2,
					     [SPE_GUARDED_STACK] = v & 4,
					     [SPE_CALL] = v / 8 % 4 == 1,
					     [SPE_RETURN] = v / 8 % 4 == 2 } };
}

static void check_class(uint8_t header, struct meaning (*meaning_of)(unsigned payload))
{
	for (unsigned payload = 0; payload < 256; payload++) {
		struct spe_operation operation = { header, (uint8_t)payload };
		struct meaning expected = meaning_of(payload);

		if (!text_equal(spe_class_name(operation), expected.class) ||
		    !text_equal(spe_subclass_name(operation), expected.subclass) ||
		    spe_vector_bits(operation) != expected.vector_bits)
			fail_msg("payload %#x has the wrong class, subclass or length", payload);
		for (enum spe_trait trait = 0; trait < SPE_TRAIT_COUNT; trait++)
			if (spe_operation_is(operation, trait) != expected.traits[trait])
				fail_msg("payload %#x is wrong in %s", payload,
					 spe_trait_name(trait));
	}
}

TEST(every_other_operation)
{
	check_class(HEADER_OTHER, meaning_of_other);
}

TEST(every_load_and_store)
{
	check_class(HEADER_LOAD_STORE, meaning_of_memory);
}

TEST(every_branch)
{
	check_class(HEADER_BRANCH, meaning_of_branch);
}

TEST(a_missing_operation_means_nothing)
{
	struct spe_operation none = { 0 };

	assert_null(spe_class_name(none));
	assert_null(spe_subclass_name(none));
	for (enum spe_trait trait = 0; trait < SPE_TRAIT_COUNT; trait++)
		assert_false(spe_operation_is(none, trait));
}

TEST(an_address_loses_its_flags_and_its_tag)
{
	struct spe_record record = { .fields = { [SPE_PC] = 0xc0ff800008123454,
						 [SPE_TARGET] = 0x8000aaaa00001000,
						 [SPE_VIRTUAL_ADDRESS] = 0xf300ffffdead0000,
						 [SPE_PHYSICAL_ADDRESS] = 0xc580000012345000 } };

	assert_int_equal(spe_address(&record, SPE_PC), 0xffff800008123454);
	assert_int_equal(spe_exception_level(&record, SPE_PC), 2);
	assert_int_equal(spe_address(&record, SPE_TARGET), 0xaaaa00001000);
	assert_int_equal(spe_exception_level(&record, SPE_TARGET), 0);
	assert_int_equal(spe_address(&record, SPE_VIRTUAL_ADDRESS), 0xffffdead0000);
	assert_int_equal(spe_physical_address(&record), 0x80000012345000);
}

/* `expected` lists every code that has a meaning. */
static void check_sources(uint64_t midr, const char *expected)
{
	char listed[512] = "";

	for (unsigned code = 0; code <= UINT16_MAX; code++) {
		const char *name = data_source_name(data_source_of(core_source_codes(midr), code));
		size_t used = strlen(listed);

		if (name)
			snprintf(listed + used, sizeof(listed) - used, "%u=%s ", code, name);
	}
	assert_string_equal(listed, expected);
}

TEST(data_sources_follow_the_core_whatever_its_revision)
{
	static const uint64_t common[] = { 0x410fd0c0, 0x413fd0c1, 0x410fd490, 0x411fd401,
					   0x410fd4f0, 0x410fd840, 0x410fd820, 0x4e0f0100 };

	for (size_t i = 0; i < ARRAY_SIZE(common); i++)
		check_sources(common[i], "0=l1d 8=l2 9=peer_core 10=local_cluster 11=system_cache "
					 "12=peer_cluster 13=remote 14=dram ");
	check_sources(0xc00fac40, "0=peer_core 3=system_cache 5=remote 7=dram 8=l1d 9=l2 ");
	check_sources(0x480fd060, "0=peer_core 1=peer_core 2=system_cache 3=system_cache "
				  "4=peer_cluster 5=peer_cluster 6=remote 7=remote 8=dram 9=remote "
				  "16=l2 17=l2 18=l1d ");
}

TEST(an_unknown_core_gets_no_guess)
{
	check_sources(0, "");
	check_sources(0xc00fac30, "");
	/* Neoverse-N1's part number, from another implementer. */
	check_sources(0x420fd0c0, "");
	assert_null(core_name(0x420fd0c0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_other_operation),
		cmocka_unit_test(every_load_and_store),
		cmocka_unit_test(every_branch),
		cmocka_unit_test(a_missing_operation_means_nothing),
		cmocka_unit_test(an_address_loses_its_flags_and_its_tag),
		cmocka_unit_test(data_sources_follow_the_core_whatever_its_revision),
		cmocka_unit_test(an_unknown_core_gets_no_guess),
	};

	return cmocka_run_group_tests_name("spe_meaning", tests, NULL, NULL);
}
