/* The sections that follow a written file's records: its host, clock, events and index. */
#pragma once

#include "capture/perf_writer_file.h"

/* Also sets their bits in `file->header`. */
void perf_file_put_features(struct perf_file *file);
