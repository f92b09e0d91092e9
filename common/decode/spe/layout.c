#include "decode/spe/layout.h"

#include "decode/spe/packet.h"

/* Once the table is full, so that a stream of ever new layouts does not pay for learning each. */
#define MISSES_PER_REPLACEMENT 64

static void mask_payloads(const uint8_t *data, size_t size, uint8_t *mask)
{
	struct spe_packet packet = { 0 };

	for (size_t at = 0; at < size; at += packet.header_size + packet.payload_size) {
		spe_packet_parse(data + at, size - at, 0, &packet);
		memset(mask + at, 0xff, packet.header_size);
	}
}

static void describe(struct spe_layout *layout, const uint8_t *data, const struct spe_piece *piece)
{
	uint8_t mask[SPE_LAYOUT_SIZE] = { 0 };
	uint8_t value[SPE_LAYOUT_SIZE] = { 0 };

	*layout = (struct spe_layout){ .operation_header = piece->record.operation_header,
				       .size = (uint8_t)piece->size,
				       .present = piece->record.present };
	mask_payloads(data, piece->size, mask);
	for (size_t i = 0; i < piece->size; i++)
		value[i] = data[i] & mask[i];
	memcpy(layout->mask, mask, sizeof(mask));
	memcpy(layout->value, value, sizeof(value));
	for (unsigned field = 0; field < SPE_FIELD_COUNT; field++) {
		if (!spe_has(&piece->record, field))
			continue;
		layout->field_offsets[field] = (uint8_t)piece->field_offsets[field];
		layout->field_masks[field] = UINT64_MAX >> (64 - 8 * piece->field_sizes[field]);
	}
}

void spe_layouts_learn(struct spe_layouts *layouts, const uint8_t *data,
		       const struct spe_piece *piece)
{
	if (piece->size > SPE_LAYOUT_SIZE || piece->irregular)
		return;
	if (layouts->count < SPE_LAYOUT_COUNT)
		describe(&layouts->known[layouts->count++], data, piece);
	else if (++layouts->misses % MISSES_PER_REPLACEMENT == 0)
		describe(&layouts->known[layouts->misses / MISSES_PER_REPLACEMENT %
					 SPE_LAYOUT_COUNT],
			 data, piece);
}
