/* Sets of CPUs, in the kernel's list notation: 0-3,8. */
#pragma once

#include "base/error.h"

#define MAX_CPUS 4096

struct cpulist {
	uint64_t bits[MAX_CPUS / 64];
};

struct cpulist_text {
	char text[256];
};

static inline bool cpulist_has(const struct cpulist *list, int cpu)
{
	return cpu >= 0 && cpu < MAX_CPUS && list->bits[cpu / 64] & BIT(cpu % 64);
}

static inline void cpulist_add(struct cpulist *list, int cpu)
{
	list->bits[cpu / 64] |= BIT(cpu % 64);
}

int cpulist_parse(const char *text, struct cpulist *ret, struct error *error);
struct cpulist_text cpulist_format(const struct cpulist *list);
size_t cpulist_count(const struct cpulist *list);
struct cpulist cpulist_common(const struct cpulist *a, const struct cpulist *b);

/* The first member from `cpu` on, or -1. */
int cpulist_next(const struct cpulist *list, int cpu);

#define CPULIST_FOREACH(cpu, list)                                                                 \
	for (int(cpu) = cpulist_next(list, 0); (cpu) >= 0; (cpu) = cpulist_next(list, (cpu) + 1))
