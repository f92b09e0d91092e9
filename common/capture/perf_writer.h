/* Writes perf.data that stock perf, from 6.1 on, reads. */
#pragma once

#include "capture/capture.h"

/*
 * Writes the capture as it is to an empty regular file: its whole timeline, and the chunks of the
 * CPUs that recorded with event number `event`. capture_read() gives back the same samples, with
 * the same times, threads, processes, mappings and image identities. For that
 * the event needs sample_id_all, with TID, TIME and CPU. A mapping that a process inherited
 * comes back dated to the process's start.
 */
int capture_write(const struct capture *capture, uint32_t event, int fd);
