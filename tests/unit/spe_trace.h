/* Writes SPE packets for tests, from the format's own numbers and none of the decoder's. */
#pragma once

#include "base/vec.h"
#include "unit.h"

enum {
	HEADER_PAD = 0x00,
	HEADER_END = 0x01,
	HEADER_EXTENSION = 0x20,
	HEADER_EVENTS_1 = 0x42,
	HEADER_SOURCE_1 = 0x43,
	HEADER_OTHER = 0x48,
	HEADER_LOAD_STORE = 0x49,
	HEADER_BRANCH = 0x4a,
	HEADER_EVENTS_2 = 0x52,
	HEADER_CONTEXT_EL1 = 0x64,
	HEADER_CONTEXT_EL2 = 0x65,
	HEADER_TIMESTAMP = 0x71,
	HEADER_TOTAL_LATENCY = 0x98,
	HEADER_PC = 0xb0,
	HEADER_TARGET = 0xb1,
	HEADER_VIRTUAL_ADDRESS = 0xb2,
	HEADER_UNDEFINED = 0xff,
};

#define USER_PC UINT64_C(0x8000aaaa00001000)

/* Of a record from put_load(). */
#define LOAD_SIZE ((size_t)35)

static inline void put_byte(byte_buffer *trace, unsigned byte)
{
	assert_ok(VEC_PUSH(trace, (uint8_t)byte));
}

static inline size_t payload_size_of(unsigned header)
{
	return header <= HEADER_END ? 0 : (size_t)1 << (header >> 4 & 3);
}

static inline void put_packet(byte_buffer *trace, unsigned header, uint64_t payload)
{
	put_byte(trace, header);
	for (size_t i = 0; i < payload_size_of(header); i++)
		put_byte(trace, payload >> 8 * i & 0xff);
}

/* Its data address and its timestamp are both `serial`. */
static inline void put_load(byte_buffer *trace, uint64_t pc, uint64_t serial)
{
	put_packet(trace, HEADER_PC, pc);
	put_packet(trace, HEADER_LOAD_STORE, 0);
	put_packet(trace, HEADER_EVENTS_2, 0x16);
	put_packet(trace, HEADER_TOTAL_LATENCY, 12);
	put_packet(trace, HEADER_VIRTUAL_ADDRESS, serial);
	put_packet(trace, HEADER_TIMESTAMP, serial);
}
