/* Finds the first thing to mend when CoreSight has no tracer, or its tracers have no sink. */
#include "base/file.h"
#include "host/missing.h"
#include "host/pmu.h"

#define ETM_DEVICE PMU_DEVICES "/" ETM_PMU
#define ETE_ARCHITECTURE 0x5a13 /* the low half of TRCDEVARCH */

static const struct feature etm = {
	.name = "CoreSight trace",
	.module = "coresight-etm4x",
	.option = "CONFIG_CORESIGHT_SOURCE_ETM4X",
	.hardware = "an Arm machine whose firmware describes its tracers",
};

static bool tracer_is_described(const char *root)
{
	static const char *const signs[] = { "ARMHC500", ".etm", "arm,coresight-etm4x",
					     "arm,embedded-trace-extension" };

	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (device_is_described(root, "platform", signs[i]) ||
		    device_is_described(root, "amba", signs[i]))
			return true;
	return false;
}

static struct diagnosis firmware(bool described, enum module_state state)
{
	struct diagnosis found = { .cause = "firmware" };

	error_describe(
		&found.text, "the CoreSight trace driver is %s, but %s",
		state == MODULE_LOADED ? "loaded" : "built in",
		described ? "it could not use the tracers that firmware describes (see `dmesg | "
			    "grep -i coresight`)"
			  : "firmware describes no tracer: it omits them, or the CPU has none");
	error_hint(&found.text,
		   "turn CoreSight or self-hosted trace on in the firmware's settings, or "
		   "ask the vendor for firmware that describes the tracers and their sinks");
	return found;
}

static struct diagnosis diagnose_missing_tracers(const char *root)
{
	struct diagnosis found = check_architecture(root, &etm);
	bool described = tracer_is_described(root);
	enum module_state state = kernel_module_state(root, etm.module);

	if (!found.cause && !described)
		found = check_bare_metal(root, &etm);
	if (!found.cause)
		found = check_module(root, &etm, state);
	return found.cause ? found : firmware(described, state);
}

static bool has_sink(const char *root)
{
	AUTO(closedir) DIR *sinks = opendir(PATH("%s" ETM_DEVICE "/sinks", root));

	return directory_next(sinks);
}

static bool is_ete(const char *root, int cpu)
{
	int64_t architecture;

	return file_read_number(PATH("%s" ETM_DEVICE "/cpu%d/mgmt/trcdevarch", root, cpu),
				&architecture) == 0 &&
	       (architecture & 0xffff) == ETE_ARCHITECTURE;
}

/* Only ETE can feed TRBE, so KPTI is no obstacle to an older tracer. */
static struct diagnosis diagnose_missing_sink(const char *root, bool ete)
{
	struct diagnosis found = { .cause = "no_sink" };
	const char *evidence = ete ? kpti_evidence(root) : NULL;

	if (evidence)
		return blame_kpti("TRBE", evidence);
	error_describe(&found.text,
		       "the CPUs have tracers, but there is no sink to store their trace");
	error_hint(&found.text,
		   "run `modprobe -a %scoresight-tmc coresight-funnel coresight-replicator`; if "
		   "that adds none, ask the vendor for firmware that describes a sink",
		   ete ? "coresight-trbe " : "");
	return found;
}

struct diagnosis diagnose_missing_etm(const char *root)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };

	if (pmu_list_named(root, ETM_PMU, &pmus, NULL) < 0 || pmus.count == 0)
		return diagnose_missing_tracers(root);
	if (has_sink(root))
		return (struct diagnosis){ 0 };
	return diagnose_missing_sink(root, is_ete(root, cpulist_next(&pmus.items[0].cpus, 0)));
}
