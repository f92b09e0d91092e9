/*
 * Streams a perf.data into an empty regular file: add the events, begin, write records, finish.
 * The first failure is kept, makes later writes do nothing, and is what finishing returns.
 * The header goes in last, so an unfinished file is never taken for a whole one.
 */
#pragma once

#include "capture/perf_record.h"

/* perf 6.1 refuses a file with a larger attr. */
#define WRITTEN_ATTR_SIZE PERF_ATTR_SIZE_VER7

/* What side-band needs in its sample id to keep its time and its CPU. */
#define SIDEBAND_SAMPLE_TYPE (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

struct written_event {
	struct capture_event event;
	VEC(uint64_t) ids; /* at least one */
};

struct perf_file {
	/* Set by the caller. */
	int fd;
	const struct timeline *timeline;
	struct capture_host host;
	struct clock_pair clock;
	bool timeless;	    /* side-band keeps its order, but is all stamped 0 */
	bool one_numa_node; /* claim so, since perf c2c refuses a file with no nodes */

	VEC(struct written_event) events; /* the first one owns the side-band */
	VEC(struct file_section) trace_index;
	enum auxtrace_kind trace_kind;
	struct perf_file_header header;
	byte_buffer pending;
	uint64_t size; /* with what is pending */
	int failure;
};

void perf_file_clear(struct perf_file *file);

/* Its ids are those that `known_ids` maps to `index`, or if there are none, `index` + 1. */
int perf_file_add_event(struct perf_file *file, const struct capture_event *event,
			const struct map *known_ids, size_t index);

void perf_file_begin(struct perf_file *file);

/* Declares the first event to be SPE. Comes before any trace. */
void perf_file_put_spe_info(struct perf_file *file, const struct tick_conversion *ticks);

/* The same for CoreSight, with the capture's tracers. Only `framed` trace needs their true ids. */
void perf_file_put_etm_info(struct perf_file *file, const struct capture *capture, bool framed);

/* The threads, mappings and schedules of `file->timeline`. */
void perf_file_put_timeline(struct perf_file *file);

/* A record of the kernel's: `body`, then `text` unless it is NULL, then the sample id. */
void perf_file_put_sideband(struct perf_file *file, const struct perf_record *record,
			    const char *text, struct sample_id id);

/* An AUXTRACE record with its payload, and an AUX record for CoreSight or for flags. */
void perf_file_put_chunk(struct perf_file *file, const struct chunk *chunk);

int perf_file_finish(struct perf_file *file);

/* Bytes as they are, such as a whole sample. */
void perf_file_put(struct perf_file *file, const void *data, size_t size);
void perf_file_put_zeros(struct perf_file *file, size_t size);

/* Replaces bytes that have been put. */
void perf_file_patch(struct perf_file *file, uint64_t offset, const void *data, size_t size);

/* Keeps a negative result as the file's failure. True while there is none. */
bool perf_file_check(struct perf_file *file, int result);

static inline void perf_file_put_u32(struct perf_file *file, uint32_t value)
{
	perf_file_put(file, &value, sizeof(value));
}

static inline void perf_file_put_u64(struct perf_file *file, uint64_t value)
{
	perf_file_put(file, &value, sizeof(value));
}

/* Text in a record is cut to the length of a path, terminated, and padded to 8 bytes. */
size_t perf_text_size(const char *text);
void perf_file_put_text(struct perf_file *file, const char *text);
