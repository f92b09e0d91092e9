/* Makes a frozen capture stand on its own, ready to be stored. */
#pragma once

#include "record/handover.h"
#include "record/tracker.h"

/*
 * Cuts it to `history`, or to `last` if that is shorter and not 0; gives it a timeline of just the
 * threads that it shows; and moves all its times to CLOCK_MONOTONIC.
 */
int frozen_prepare(struct frozen *frozen, struct tracker *tracker, uint64_t last);
