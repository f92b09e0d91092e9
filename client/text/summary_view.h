/* A summary as text. It is made from the JSON alone, so a file and the daemon look the same. */
#pragma once

#include "invocation.h"

int summary_print(const struct invocation *call, const json_t *summary);
