/*
 * Cuts a file's CoreSight payloads into chunks, one for each AUX record, since the tracer started
 * afresh for each. CoreSight's head never wraps, so positions tell which bytes a later snapshot
 * repeats, and which the file lacks.
 */
#pragma once

#include "capture/aux_chunks.h"

int etm_chunks_finish(struct aux_chunks *chunks, struct capture *capture);
