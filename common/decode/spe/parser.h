/* The general parser: packets, in any order and with any padding, to records. */
#pragma once

#include "decode/spe/record.h"

/* The architecture's limit. */
#define SPE_MAX_RECORD_SIZE 2048

enum spe_piece_kind {
	SPE_PIECE_RECORD,
	SPE_PIECE_PADDING,
	SPE_PIECE_DAMAGED,
	SPE_PIECE_INCOMPLETE, /* more bytes are needed; none is consumed */
};

struct spe_piece {
	enum spe_piece_kind kind;
	size_t size;
	struct spe_record record;
	/* Where each present field's payload lies in the piece. */
	uint16_t field_offsets[SPE_FIELD_COUNT];
	uint8_t field_sizes[SPE_FIELD_COUNT];
	bool irregular; /* it holds an alignment packet, so its shape depends on its position */
};

/*
 * Parses what begins at `data`. A record is damaged, up to its closing packet, if it has a byte
 * that begins no packet, an undefined operation class, a field twice, or no PC.
 */
void spe_parse(const uint8_t *data, size_t size, uint64_t position, struct spe_piece *ret);

/*
 * Where the first whole record begins in bytes that may start inside one. The format has no
 * marker, so this is the first place from which several records parse alike.
 */
size_t spe_find_record_start(const uint8_t *data, size_t size, uint64_t position);
