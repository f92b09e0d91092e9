/*
 * Turns a file's AUXTRACE payloads into chunks that hold each byte of trace once. perf's
 * snapshots repeat what earlier ones held, and a truncation leaves half a record mid-payload.
 */
#pragma once

#include "capture/perf_record.h"

/*
 * What perf.data has no field for, in the AUXTRACE `reference` of a file that armtrace wrote.
 * perf ignores that word for Arm trace. This is a file format, and so are chunk_start's values.
 */
struct chunk_mark {
	uint8_t padding; /* zeros after the chunk */
	uint8_t start;	 /* enum chunk_start */
	uint16_t flags;	 /* PERF_AUX_FLAG_* */
	uint32_t magic;
};

#define CHUNK_MARK_MAGIC UINT32_C(0xa7c4ace1)

#define PAYLOAD_ALIGNMENT 8

struct aux_cut {
	int32_t cpu, tid;
	uint64_t position;
};

/* A PERF_RECORD_AUX that names some bytes. */
struct aux_notice {
	struct sample_id id;
	uint64_t start, end;
	uint64_t flags;
};

struct aux_chunks {
	VEC(struct chunk) payloads;
	VEC(struct aux_cut) cuts;
	VEC(struct aux_notice) notices; /* only if `keeps_notices` */
	bool keeps_notices;
	struct map streams; /* perf's index -> ours */
	bool overwritten;   /* the rings were in overwrite mode */
	bool marked;	    /* the payloads are chunks already, and nothing need be inferred */
};

int aux_chunks_add_payload(struct aux_chunks *chunks, const struct auxtrace_body *body,
			   struct extent payload);

/* For a PERF_RECORD_AUX. */
int aux_chunks_add_notice(struct aux_chunks *chunks, const struct aux_body *body,
			  const struct sample_id *id, struct capture_losses *losses);

int aux_chunks_finish(struct aux_chunks *chunks, struct capture *capture);
void aux_chunks_clear(struct aux_chunks *chunks);
