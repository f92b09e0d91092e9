/* SPE packets, as in the Arm Architecture Reference Manual's "Sample Record Specification". */
#pragma once

#include "base/basics.h"

enum spe_packet_kind {
	SPE_PAD,
	SPE_ALIGNMENT,
	SPE_END,
	SPE_TIMESTAMP,
	SPE_EVENTS,
	SPE_DATA_SOURCE,
	SPE_CONTEXT,
	SPE_OPERATION,
	SPE_ADDRESS,
	SPE_COUNTER,
	SPE_BAD, /* one byte that begins no packet */
};

struct spe_packet {
	enum spe_packet_kind kind;
	unsigned index; /* of an address, counter or context; an operation's class */
	unsigned header_size, payload_size;
	uint64_t payload;
};

/*
 * Parses the packet at `data`, whose place in its ring is `position`. Returns its whole size, or
 * 0 if `size` bytes do not hold all of it.
 */
size_t spe_packet_parse(const uint8_t *data, size_t size, uint64_t position,
			struct spe_packet *ret);
