/*
 * Instruction trace, from each chunk that holds any of what the filter takes. Frames from a sink
 * that CPUs share are undone into raw trace for each CPU: perf 6.1 would mix up their threads if
 * there are no timestamps, and refuses trace ids that repeat across sinks.
 */
#pragma once

#include "export/perf_export.h"

int perf_export_put_etm(struct perf_export *export);
