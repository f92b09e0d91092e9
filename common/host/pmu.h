/* What sysfs says of PMUs and CPUs. `root` goes before every path; it is "" on a live system. */
#pragma once

#include "base/cpulist.h"
#include "base/vec.h"

#define PMU_DEVICES "/sys/bus/event_source/devices"
#define ETM_PMU "cs_etm"
#define PMU_CONFIG_WORDS 5 /* config, config1 ... config4 */

struct pmu_format {
	char name[40];
	unsigned word;
	uint64_t mask; /* the bits of that word, which need not be adjacent */
};

struct pmu_capability {
	char name[40];
	uint64_t value;
};

struct pmu {
	char name[40];
	uint32_t type;
	struct cpulist cpus;
	VEC(struct pmu_format) formats; /* by name */
	VEC(struct pmu_capability) capabilities;
};

typedef VEC(struct pmu) pmu_list;

/* Every PMU named PREFIX and a number, such as "arm_spe_", in order. Finding none is no error. */
int pmu_list_read(const char *root, const char *prefix, pmu_list *ret, struct error *error);

/* That PMU, or an empty list. cs_etm has the CPUs that it links to, and is left out with none. */
int pmu_list_named(const char *root, const char *name, pmu_list *ret, struct error *error);

/* Every PMU that can add a branch stack to its samples, in order. */
int pmu_list_with_branches(const char *root, pmu_list *ret, struct error *error);
bool pmu_has_branches(const char *root, const char *name);

void pmu_list_clear(pmu_list *list);

const struct pmu_format *pmu_find_format(const struct pmu *pmu, const char *name);
uint64_t pmu_capability(const struct pmu *pmu, const char *name, uint64_t if_absent);

/* The message names the options that the PMU has, or the largest value that fits. */
int pmu_set_option(const struct pmu *pmu, const char *name, uint64_t value,
		   uint64_t config[PMU_CONFIG_WORDS], struct error *error);

/* Sets the options that the PMU lists for its event of CPU cycles. */
int pmu_set_cycles_event(const char *root, const struct pmu *pmu, uint64_t config[PMU_CONFIG_WORDS],
			 struct error *error);

/* A sysfs file that holds a list of CPUs, which may be empty. */
int host_read_cpulist(const char *path, struct cpulist *ret);

int host_online_cpus(const char *root, struct cpulist *ret);

/* Those that are there, online or not. */
int host_present_cpus(const char *root, struct cpulist *ret);

/* 0 if unknown, as on x86. */
uint64_t host_cpu_midr(const char *root, int cpu);

/* The first "model name" of /proc/cpuinfo; empty if there is none. */
void host_cpu_model(const char *root, char *model, size_t size);

/* Whether this process is outside the initial PID namespace. */
bool host_in_pid_namespace(const char *root);
