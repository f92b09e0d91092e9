#include "decode/spe/packet.h"

#define IS_EXTENSION(header) (((header)&0xfc) == 0x20)

static struct spe_packet with_payload(enum spe_packet_kind kind, uint8_t header, unsigned index)
{
	return (struct spe_packet){ kind, index, 1, 1U << (header >> 4 & 3), 0 };
}

static struct spe_packet bare(enum spe_packet_kind kind)
{
	return (struct spe_packet){ .kind = kind, .header_size = 1 };
}

static struct spe_packet classify(uint8_t header)
{
	if (header <= 0x01)
		return bare(header ? SPE_END : SPE_PAD);
	if ((header & 0xf8) == 0xb0)
		return with_payload(SPE_ADDRESS, header, header & 7);
	if ((header & 0xf8) == 0x98)
		return with_payload(SPE_COUNTER, header, header & 7);
	if (header == 0x71)
		return with_payload(SPE_TIMESTAMP, header, 0);
	if ((header & 0xcf) == 0x42)
		return with_payload(SPE_EVENTS, header, 0);
	if ((header & 0xcf) == 0x43)
		return with_payload(SPE_DATA_SOURCE, header, 0);
	if ((header & 0xfc) == 0x64)
		return with_payload(SPE_CONTEXT, header, header & 3);
	if ((header & 0xfc) == 0x48)
		return with_payload(SPE_OPERATION, header, header & 3);
	return bare(SPE_BAD);
}

static struct spe_packet classify_extended(uint8_t first, uint8_t second, uint64_t position)
{
	struct spe_packet packet = classify(second);

	if (packet.kind == SPE_PAD) {
		unsigned alignment = 2U << (first & 0xf);

		packet.kind = SPE_ALIGNMENT;
		packet.header_size = alignment - (unsigned)(position % alignment);
		return packet;
	}
	if (packet.kind != SPE_ADDRESS && packet.kind != SPE_COUNTER)
		return bare(SPE_BAD);
	packet.index |= (first & 3U) << 3;
	packet.header_size = 2;
	return packet;
}

size_t spe_packet_parse(const uint8_t *data, size_t size, uint64_t position, struct spe_packet *ret)
{
	if (size == 0 || (IS_EXTENSION(data[0]) && size < 2))
		return 0;
	*ret = IS_EXTENSION(data[0]) ? classify_extended(data[0], data[1], position)
				     : classify(data[0]);
	if (size < ret->header_size + ret->payload_size)
		return 0;
	for (unsigned i = 0; i < ret->payload_size; i++)
		ret->payload |= (uint64_t)data[ret->header_size + i] << 8 * i;
	return ret->header_size + ret->payload_size;
}
