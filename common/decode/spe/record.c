#include "decode/spe/record.h"

struct encoding {
	uint8_t header, mask, value;
};

#define OTHER(mask, value)                                                                         \
	{                                                                                          \
		SPE_HEADER_OTHER, mask, value                                                      \
	}
#define MEMORY(mask, value)                                                                        \
	{                                                                                          \
		SPE_HEADER_LOAD_STORE, mask, value                                                 \
	}
#define BRANCH(mask, value)                                                                        \
	{                                                                                          \
		SPE_HEADER_BRANCH, mask, value                                                     \
	}

/* A subclass with one more payload bit set. */
#define GENERAL_WITH(bit) OTHER(0xf8 | (bit), bit)
#define EXTENDED_WITH(bit) MEMORY(0xe2 | (bit), 0x02 | (bit))
#define VECTOR_MEMORY_WITH(bit) MEMORY(0x0a | (bit), 0x08 | (bit))

struct named_encodings {
	const char *name;
	struct encoding encodings[2];
};

static const struct named_encodings traits[SPE_TRAIT_COUNT] = {
	[SPE_ATOMIC] = { "atomic", { EXTENDED_WITH(0x04) } },
	[SPE_EXCLUSIVE] = { "exclusive", { EXTENDED_WITH(0x08) } },
	[SPE_ACQUIRE_RELEASE] = { "acquire_release", { EXTENDED_WITH(0x10) } },
	[SPE_CONDITIONAL] = { "conditional", { BRANCH(0x01, 0x01) } },
	[SPE_INDIRECT] = { "indirect", { BRANCH(0x02, 0x02) } },
	[SPE_CALL] = { "call", { BRANCH(0x18, 0x08) } },
	[SPE_RETURN] = { "return", { BRANCH(0x18, 0x10) } },
	[SPE_CONDITIONAL_SELECT] = { "conditional_select", { GENERAL_WITH(0x01) } },
	[SPE_FLOATING_POINT] = { "floating_point", { GENERAL_WITH(0x02), OTHER(0x0b, 0x0a) } },
	[SPE_SIMD] = { "simd", { GENERAL_WITH(0x04) } },
	[SPE_PREDICATED] = { "predicated", { OTHER(0x8d, 0x0c), VECTOR_MEMORY_WITH(0x04) } },
	[SPE_GATHER_SCATTER] = { "gather_scatter", { VECTOR_MEMORY_WITH(0x80) } },
	[SPE_GUARDED_STACK] = { "guarded_stack", { BRANCH(0x04, 0x04), MEMORY(0xfa, 0x40) } },
};

enum {
	SUBCLASS_SVE,
	SUBCLASS_SME
};

static const struct named_encodings subclasses[] = {
	[SUBCLASS_SVE] = { "sve", { OTHER(0x89, 0x08), MEMORY(0x0a, 0x08) } },
	[SUBCLASS_SME] = { "sme", { OTHER(0x89, 0x88) } },
	{ "general", { OTHER(0xf8, 0x00), MEMORY(0xfe, 0x00) } },
	{ "simd_fp", { MEMORY(0xfe, 0x04) } },
	{ "unspecified", { MEMORY(0xfe, 0x10) } },
	{ "tag", { MEMORY(0xfe, 0x14) } },
	{ "memcpy", { MEMORY(0xfe, 0x20) } },
	{ "memset", { MEMORY(0xff, 0x25) } },
	{ "system_register", { MEMORY(0xfe, 0x30) } },
	{ "extended", { MEMORY(0xe2, 0x02) } },
	{ "guarded_stack", { MEMORY(0xfa, 0x40) } },
};

static bool matches(struct spe_operation operation, const struct named_encodings *named)
{
	for (size_t i = 0; i < ARRAY_SIZE(named->encodings); i++) {
		const struct encoding *encoding = &named->encodings[i];

		if (encoding->header && operation.header == encoding->header &&
		    (operation.payload & encoding->mask) == encoding->value)
			return true;
	}
	return false;
}

bool spe_operation_is(struct spe_operation operation, enum spe_trait trait)
{
	return matches(operation, &traits[trait]);
}

const char *spe_trait_name(enum spe_trait trait)
{
	return traits[trait].name;
}

const char *spe_class_name(struct spe_operation operation)
{
	if (operation.header == SPE_HEADER_LOAD_STORE)
		return spe_is_store(operation) ? "store" : "load";
	if (spe_is_branch(operation))
		return "branch";
	return operation.header ? "other" : NULL;
}

const char *spe_subclass_name(struct spe_operation operation)
{
	for (size_t i = 0; i < ARRAY_SIZE(subclasses); i++)
		if (matches(operation, &subclasses[i]))
			return subclasses[i].name;
	return NULL;
}

unsigned spe_vector_bits(struct spe_operation operation)
{
	unsigned length = operation.payload >> 4 & 7;

	if (matches(operation, &subclasses[SUBCLASS_SME]))
		return 128U << (length << 1 | (operation.payload >> 2 & 1));
	return matches(operation, &subclasses[SUBCLASS_SVE]) ? 32U << length : 0;
}

const char *spe_event_name(unsigned bit)
{
	static const char *const names[] = {
		"exception",
		"retired",
		"l1d_access",
		"l1d_miss",
		"tlb_access",
		"tlb_miss",
		"not_taken",
		"mispredicted",
		"llc_access",
		"llc_miss",
		"remote",
		"misaligned",
		[16] = "transactional",
		"partial_predicate",
		"empty_predicate",
		"l2d_access",
		"l2d_miss",
		"cache_modified",
		"recently_fetched",
		"snooped",
		"streaming_sve",
		"shared_sme",
	};

	return bit < ARRAY_SIZE(names) ? names[bit] : NULL;
}
