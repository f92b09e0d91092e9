/*
 * Control flow as compilers count it, for each image and by file offset: taken branches, and the
 * straight runs of instructions between them.
 */
#pragma once

#include "export/export.h"

/* Stands for the end of an edge that is in another image, or in none. */
#define FLOW_OUTSIDE UINT64_MAX

/* Copies of a file that have one build id share one of these. */
struct image_flow {
	const struct image *image;
	struct image_layout layout;
	const char *problem;	 /* why the file could not be read; else NULL */
	bool is_named;		 /* by the query's `image` */
	struct map runs;	 /* first and last instruction -> count */
	struct map edges;	 /* source and target -> count */
	struct map mispredicted; /* the same, for those that ever were */
};

struct flow {
	const struct export_job *job;
	VEC(struct image_flow *) images;
	struct map by_image; /* image key -> struct image_flow */
};

/* An instruction. It holds as long as the capture does. */
struct spot {
	struct frame frame;
	const struct mapping *mapping; /* NULL if none is known, and so is `image` */
	struct image_flow *image;
};

void flow_clear(struct flow *flow);

int flow_locate(struct flow *flow, const struct sample *sample, uint64_t address, struct spot *ret);

/* Leaves out a run that goes backwards or leaves its mapping, since it cannot have happened. */
int flow_add_run(const struct spot *first, uint64_t last_address);

/* Leaves out an edge between the kernel and a program, which only an exception makes. */
int flow_add_edge(const struct spot *from, const struct spot *to, bool mispredicted);

/* Each reads the job's capture, which must be of that source. */
int flow_read_trace(struct flow *flow);
int flow_read_stacks(struct flow *flow);
int flow_read_spe(struct flow *flow);

/*
 * The image that the query names, or else the only one, if it has data and a layout. With
 * `needs_runs`, edges alone are no data.
 */
int flow_choose(struct flow *flow, bool needs_runs, const struct image_flow **ret);
