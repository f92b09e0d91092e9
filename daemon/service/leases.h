/* Lending the exclusive PMUs. They stay closed while any lease lasts. */
#pragma once

#include "service/service.h"

struct leases;

int leases_new(struct service *service, struct leases **ret);
void leases_free(struct leases *leases);

/* The lease ends after `duration`, unless that is 0, or when `holder` exits, unless that is 0. */
int leases_add(struct leases *leases, uint64_t duration, pid_t holder, uint64_t *number,
	       struct error *error);

/* Ends one lease, if it has not ended by itself; or with 0, all. */
void leases_end(struct leases *leases, uint64_t number);

/* Has the recorder close or reopen the PMUs, as the leases now require. `done` may be NULL. */
int leases_settle(struct leases *leases, void (*done)(void *context), void *context);

/* null while there is none. */
json_t *leases_to_json(const struct leases *leases);
