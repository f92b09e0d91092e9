#include "rolling/budget.h"

bool budget_allows(struct budget *budget, uint64_t now, uint64_t span)
{
	uint64_t elapsed = budget->updated ? now - budget->updated : span;

	budget->balance = MIN_OF(budget->balance + budget->cpus * (double)elapsed,
				 budget->cpus * (double)span);
	budget->updated = now;
	return budget->balance > 0;
}

void budget_charge(struct budget *budget, uint64_t used)
{
	budget->balance -= (double)used;
}
