/*
 * The fast path. One core writes its records in a few layouts, which are learnt from the general
 * parser. A record whose headers and padding match one has its fields at known offsets.
 */
#pragma once

#include "base/cursor.h"
#include "decode/spe/parser.h"

#define SPE_LAYOUT_SIZE 64
#define SPE_LAYOUT_COUNT 8

/* How many bytes must be readable: a field is loaded as a whole word. */
#define SPE_LAYOUT_READ_SIZE (SPE_LAYOUT_SIZE + 8)

typedef uint64_t spe_vector __attribute__((vector_size(16)));

struct spe_layout {
	spe_vector mask[SPE_LAYOUT_SIZE / 16]; /* all but the fields' payloads */
	spe_vector value[SPE_LAYOUT_SIZE / 16];
	uint64_t field_masks[SPE_FIELD_COUNT];
	uint8_t field_offsets[SPE_FIELD_COUNT];
	uint8_t operation_header;
	uint8_t size;
	uint32_t present;
};

struct spe_layouts {
	struct spe_layout known[SPE_LAYOUT_COUNT];
	unsigned count;
	uint64_t misses;
};

/* Offers a record that matched no layout. */
void spe_layouts_learn(struct spe_layouts *layouts, const uint8_t *data,
		       const struct spe_piece *piece);

static inline bool spe_layout_matches(const struct spe_layout *layout, const spe_vector *bytes)
{
	spe_vector difference = ((bytes[0] & layout->mask[0]) ^ layout->value[0]) |
				((bytes[1] & layout->mask[1]) ^ layout->value[1]) |
				((bytes[2] & layout->mask[2]) ^ layout->value[2]) |
				((bytes[3] & layout->mask[3]) ^ layout->value[3]);

	return (difference[0] | difference[1]) == 0;
}

/* Returns the record's size, or 0 if it needs the general parser. */
static inline size_t spe_layouts_parse(const struct spe_layouts *layouts, const uint8_t *data,
				       struct spe_record *ret)
{
	spe_vector bytes[SPE_LAYOUT_SIZE / 16];

	memcpy(bytes, data, sizeof(bytes));
	for (unsigned i = 0; i < layouts->count; i++) {
		const struct spe_layout *layout = &layouts->known[i];

		if (!spe_layout_matches(layout, bytes))
			continue;
#pragma GCC unroll 16
		for (unsigned field = 0; field < SPE_FIELD_COUNT; field++)
			ret->fields[field] = load_u64(data + layout->field_offsets[field]) &
					     layout->field_masks[field];
		ret->present = layout->present;
		ret->operation_header = layout->operation_header;
		return layout->size;
	}
	return 0;
}
