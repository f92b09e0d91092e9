/* What the two perf.data formats share: a first pass that finds what the file must describe. */
#pragma once

#include "capture/perf_writer_file.h"
#include "export/formats.h"

struct perf_export {
	const struct export_job *job;
	struct perf_file file;
	struct timeline timeline; /* only what explains the exported samples */

	uint64_t samples;
	uint64_t earliest; /* TIME_NEVER if no sample has a time */
	struct map tids;   /* as keys */
	struct map events; /* as keys, the indexes of those with samples */
	struct map chunks; /* the same, of instruction trace */
	int32_t last_cpu;  /* the highest */
	bool needs_schedules;
	bool has_physical_addresses;
};

/* Leaves `file` ready for its events. Fails, saying why, if there is nothing to export. */
int perf_export_prepare(struct perf_export *export, const struct export_job *job);

bool perf_export_has_event(const struct perf_export *export, size_t event);

/* 0, or the file's failure, described. */
int perf_export_status(const struct perf_export *export);
int perf_export_finish(struct perf_export *export);
void perf_export_clear(struct perf_export *export);
