#include "decode/spe/parser.h"

#include "decode/spe/packet.h"

#define NO_FIELD SPE_FIELD_COUNT
#define UNDEFINED_CLASS 3

static enum spe_field field_of(const struct spe_packet *packet)
{
	switch (packet->kind) {
	case SPE_ADDRESS:
		return packet->index <= SPE_PREVIOUS_TARGET ? (enum spe_field)packet->index
							    : NO_FIELD;
	case SPE_COUNTER:
		return packet->index <= SPE_TRANSLATION_LATENCY - SPE_TOTAL_LATENCY
			       ? (enum spe_field)(SPE_TOTAL_LATENCY + packet->index)
			       : NO_FIELD;
	case SPE_OPERATION:
		return SPE_OPERATION_PAYLOAD;
	case SPE_EVENTS:
		return SPE_EVENT_BITS;
	case SPE_DATA_SOURCE:
		return SPE_SOURCE_CODE;
	case SPE_CONTEXT:
		return packet->index <= 1 ? SPE_CONTEXT_ID : NO_FIELD;
	case SPE_TIMESTAMP:
		return SPE_TICKS;
	default:
		return NO_FIELD;
	}
}

struct assembly {
	struct spe_piece *piece;
	bool damaged;
	unsigned contexts; /* a bit for each register seen */
};

/* A record may hold both context registers. EL2's is the host's, so it wins. */
static bool take_context(struct assembly *assembly, unsigned index)
{
	assembly->damaged |= assembly->contexts >> index & 1;
	assembly->contexts |= 1U << index;
	return assembly->contexts >> index == 1;
}

static void take_packet(struct assembly *assembly, const struct spe_packet *packet, size_t at)
{
	struct spe_piece *piece = assembly->piece;
	enum spe_field field = field_of(packet);

	piece->irregular |= packet->kind == SPE_ALIGNMENT;
	assembly->damaged |= packet->kind == SPE_BAD;
	if (packet->kind == SPE_OPERATION) {
		assembly->damaged |= packet->index == UNDEFINED_CLASS;
		piece->record.operation_header = (uint8_t)(SPE_HEADER_OTHER | packet->index);
	}
	if (field == NO_FIELD ||
	    (field == SPE_CONTEXT_ID && !take_context(assembly, packet->index)))
		return;
	assembly->damaged |= field != SPE_CONTEXT_ID && spe_has(&piece->record, field);
	piece->record.present |= 1U << field;
	piece->record.fields[field] = packet->payload;
	piece->field_offsets[field] = (uint16_t)(at + packet->header_size);
	piece->field_sizes[field] = (uint8_t)packet->payload_size;
}

static size_t padding_size(const uint8_t *data, size_t size, uint64_t position)
{
	struct spe_packet packet;
	size_t at = 0;

	while (at < size && data[at] == 0)
		at++;
	if (at)
		return at;
	at = spe_packet_parse(data, size, position, &packet);
	return at && packet.kind == SPE_ALIGNMENT ? at : 0;
}

/* Where records open with their PC, a second PC opens the record that follows a cut one. */
static bool opens_next_record(const struct spe_piece *piece, const struct spe_packet *packet)
{
	return field_of(packet) == SPE_PC && spe_has(&piece->record, SPE_PC) &&
	       piece->field_offsets[SPE_PC] == packet->header_size;
}

void spe_parse(const uint8_t *data, size_t size, uint64_t position, struct spe_piece *ret)
{
	struct assembly assembly = { .piece = ret };
	size_t at = 0;

	*ret = (struct spe_piece){ SPE_PIECE_PADDING, .size = padding_size(data, size, position) };
	if (ret->size)
		return;
	ret->kind = SPE_PIECE_DAMAGED;
	while (at < SPE_MAX_RECORD_SIZE) {
		struct spe_packet packet;
		size_t length = spe_packet_parse(data + at, size - at, position + at, &packet);

		if (length == 0) {
			ret->kind = SPE_PIECE_INCOMPLETE;
			return;
		}
		if (opens_next_record(ret, &packet))
			break;
		take_packet(&assembly, &packet, at);
		at += length;
		if (packet.kind == SPE_END || packet.kind == SPE_TIMESTAMP) {
			if (!assembly.damaged && spe_has(&ret->record, SPE_PC))
				ret->kind = SPE_PIECE_RECORD;
			break;
		}
	}
	ret->size = at;
}

/* A payload byte can pass for a PC's header. What follows it seldom has a real PC's flags. */
static bool same_security_state(const struct spe_record *a, const struct spe_record *b)
{
	const uint64_t flags_but_level = UINT64_C(0x9f) << 56;

	return !((a->fields[SPE_PC] ^ b->fields[SPE_PC]) & flags_but_level);
}

/* Whether a record parses from here on, and the one after it does not speak against that. */
static bool records_begin(const uint8_t *data, size_t size, uint64_t position, bool any_opening)
{
	struct spe_record first = { 0 };
	uint8_t opening = 0;

	for (size_t at = 0;;) {
		struct spe_piece piece;

		spe_parse(data + at, size - at, position + at, &piece);
		if (piece.kind == SPE_PIECE_INCOMPLETE)
			return opening;
		if (piece.kind == SPE_PIECE_RECORD && !opening) {
			first = piece.record;
			opening = data[at];
		} else if (piece.kind != SPE_PIECE_PADDING) {
			return opening && (any_opening || data[at] == opening) &&
			       (piece.kind == SPE_PIECE_DAMAGED ||
				same_security_state(&first, &piece.record));
		}
		at += piece.size;
	}
}

size_t spe_find_record_start(const uint8_t *data, size_t size, uint64_t position)
{
	const uint8_t pc_header = 0xb0;

	/* Bytes that open with a PC most likely begin a record, however the next one opens. */
	for (size_t at = 0; at < MIN_OF(size, SPE_MAX_RECORD_SIZE); at++)
		if (records_begin(data + at, size - at, position + at,
				  at == 0 && data[0] == pc_header))
			return at;
	return 0;
}
