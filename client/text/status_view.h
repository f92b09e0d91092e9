/* The daemon's status as text. */
#pragma once

#include "invocation.h"

int status_print(const struct invocation *call, const json_t *status);
