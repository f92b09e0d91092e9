/* A token bucket of CPU time. Times are nanoseconds, and the caller reads the clocks. */
#pragma once

#include "base/basics.h"

struct budget {
	double cpus;	/* how many CPUs' worth may be used */
	double balance; /* may go negative, since work is paid for afterwards */
	uint64_t updated;
};

/* What is not used is saved for at most `span`, so that work that comes in bursts fits. */
bool budget_allows(struct budget *budget, uint64_t now, uint64_t span);
void budget_charge(struct budget *budget, uint64_t used);
