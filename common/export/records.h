/* Between export_records() and the fields of each source. */
#pragma once

#include "export/formats.h"
#include "export/json_lines.h"

struct record_writer {
	const struct export_job *job;
	struct json_lines out;
};

/* A line begins with the sample's time and thread. */
void record_begin(struct record_writer *writer, const struct sample *sample);
int record_end(struct record_writer *writer);

void record_put_frame(struct record_writer *writer, const struct sample *sample, struct frame frame,
		      bool is_caller);
void record_put_branches(struct record_writer *writer, const struct sample *sample);

/* A whole line for each event. */
int records_put_trace(struct record_writer *writer, const struct sample *sample);
