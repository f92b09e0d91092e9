/* SPE records as trace that perf decodes to the same samples, in the same threads, as we do. */
#pragma once

#include "export/perf_export.h"

/* Everything between perf_export_prepare() and perf_export_finish(). */
int perf_export_put_spe(struct perf_export *export);
