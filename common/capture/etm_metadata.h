/* How perf.data describes CoreSight tracers: cs_etm's AUXTRACE_INFO, and AUX_OUTPUT_HW_ID. */
#pragma once

#include "base/cursor.h"
#include "capture/capture.h"

/* Reads header versions 0, 1 and 2 into the capture's CPUs. What it cannot read is a warning. */
int etm_metadata_read(struct capture *capture, struct cursor in, uint32_t *ret_pmu_type);

/* `hw_ids` maps a CPU to its record's word, which overrides the header's trace id. */
void etm_metadata_take_hw_ids(struct capture *capture, const struct map *hw_ids);

/* Appends the words of header version 1. Unless the trace is `framed`, repeated ids are changed. */
int etm_metadata_write(const struct capture *capture, uint32_t pmu_type, bool framed,
		       byte_buffer *out);

/* The event as perf needs it to decode the trace, whichever kernel or tool made the capture. */
struct capture_event etm_metadata_event(const struct capture *capture,
					const struct capture_event *recorded);

/* Names what the tracers were asked for as the capture's options. */
int etm_metadata_list_options(struct capture *capture);
