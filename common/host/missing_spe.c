/* Finds the first thing to mend when there is no SPE PMU. Direct evidence comes before guesses. */
#include "host/missing.h"

static const struct feature spe = {
	.name = "SPE",
	.module = "arm_spe_pmu",
	.option = "CONFIG_ARM_SPE_PMU",
	.hardware = "an Arm server such as Graviton (metal), Ampere Altra or Grace",
	.amazon_instance = "a .metal instance, such as c7g.metal",
};

enum {
	LOG_DRIVER_MET_KPTI,
	LOG_BUFFER_WITHHELD
};

static const char *const log_phrases[] = {
	[LOG_DRIVER_MET_KPTI] = "profiling buffer inaccessible",
	[LOG_BUFFER_WITHHELD] = "profiling buffer owned by higher exception level",
};

static struct diagnosis firmware(const char *fault, enum module_state state)
{
	struct diagnosis found = { .cause = "firmware" };

	error_describe(&found.text, "the SPE driver is %s, but %s",
		       state == MODULE_LOADED ? "loaded" : "built in", fault);
	error_hint(&found.text,
		   "turn SPE on in the firmware's settings, or ask the vendor for "
		   "firmware that describes its interrupt and leaves its buffer to Linux");
	return found;
}

static const char *firmware_fault(uint64_t log, bool described)
{
	if (log & BIT(LOG_BUFFER_WITHHELD))
		return "firmware or a hypervisor keeps the profiling buffer to itself";
	if (described)
		return "it could not use the device that firmware describes (see `dmesg | grep "
		       "spe`)";
	return "firmware describes no SPE device: it omits the interrupt, or the CPU has no SPE";
}

struct diagnosis diagnose_missing_spe(const char *root)
{
	struct diagnosis found = check_architecture(root, &spe);

	if (found.cause)
		return found;

	uint64_t log = kernel_log_search(root, log_phrases, ARRAY_SIZE(log_phrases));

	if (log & BIT(LOG_DRIVER_MET_KPTI))
		return blame_kpti(spe.name, "the driver's refusal is in the kernel log");

	bool described =
		device_is_described(root, "platform", "arm,spe-v1") ||
		device_is_described(root, "platform", "arm,statistical-profiling-extension");
	enum module_state state = kernel_module_state(root, spe.module);

	if (!described)
		found = check_bare_metal(root, &spe);
	if (!found.cause)
		found = check_module(root, &spe, state);
	if (found.cause)
		return found;

	/* The driver looks at the buffer's owner only after it has found KPTI off. */
	const char *evidence = log & BIT(LOG_BUFFER_WITHHELD) ? NULL : kpti_evidence(root);

	return evidence ? blame_kpti(spe.name, evidence)
			: firmware(firmware_fault(log, described), state);
}
