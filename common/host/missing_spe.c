/* Finds the first thing to mend when there is no SPE PMU. Direct evidence comes before guesses. */
#include <strings.h>

#include "base/file.h"
#include "host/diagnosis.h"
#include "host/kernel.h"

#define DRIVER "arm_spe_pmu"

enum {
	LOG_DRIVER_MET_KPTI,
	LOG_BUFFER_WITHHELD,
	LOG_KPTI_ON,
	LOG_REACHES_BOOT
};

static const char *const log_phrases[] = {
	[LOG_DRIVER_MET_KPTI] = "profiling buffer inaccessible",
	[LOG_BUFFER_WITHHELD] = "profiling buffer owned by higher exception level",
	[LOG_KPTI_ON] = "Kernel page table isolation (KPTI)",
	[LOG_REACHES_BOOT] = "Booting Linux on physical CPU",
};

static struct diagnosis not_arm(const char *architecture)
{
	struct diagnosis found = { .cause = "not_arm" };

	error_describe(&found.text, "SPE is a feature of 64-bit Arm CPUs, and this machine is %s",
		       architecture[0] ? architecture : "of another kind");
	error_hint(&found.text, "use the sample source here, or record on an Arm server such as "
				"Graviton (metal), Ampere Altra or Grace");
	return found;
}

/* Whether ACPI or the device tree gave the kernel an SPE device, bound to the driver or not. */
static bool device_is_described(const char *root)
{
	AUTO(closedir) DIR *devices = opendir(PATH("%s/sys/bus/platform/devices", root));

	for (const char *name; (name = directory_next(devices));)
		if (text_after(name, "arm,spe-v1") ||
		    strstr(host_line(root, PATH("/sys/bus/platform/devices/%s/modalias", name))
				   .text,
			   "arm,statistical-profiling-extension"))
			return true;
	return false;
}

/* Empty on bare metal, and under a hypervisor that leaves no sign. */
static struct line hypervisor_name(const char *root)
{
	static const char *const signs[] = {
		"Amazon EC2",
		"QEMU",
		"KVM",
		"Google Compute Engine",
		"Virtual Machine",
		"VMware",
		"VirtualBox",
		"Xen",
		"Parallels",
		"Apple Virtualization",
		"Alibaba Cloud ECS",
		"OpenStack",
		"Cloud Hypervisor",
	};
	struct line vendor = host_line(root, "/sys/class/dmi/id/sys_vendor");
	struct line product = host_line(root, "/sys/class/dmi/id/product_name");

	/* A cloud's bare-metal instances carry its name too. */
	if (strstr(product.text, "metal"))
		return (struct line){ "" };
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
		if (strstr(vendor.text, signs[i]))
			return vendor;
		if (strstr(product.text, signs[i]))
			return product;
	}

	struct line board = host_line(root, "/sys/firmware/devicetree/base/compatible");

	return text_equal(board.text, "linux,dummy-virt") ? board
							  : host_line(root, "/sys/hypervisor/type");
}

static struct diagnosis virtual_machine(const char *hypervisor)
{
	struct diagnosis found = { .cause = "virtual_machine" };

	error_describe(&found.text,
		       "this is a virtual machine (%s), and its hypervisor does not offer SPE",
		       hypervisor);
	error_hint(&found.text, "record on %s, or use the sample source here",
		   strstr(hypervisor, "Amazon") ? "a .metal instance, such as c7g.metal"
						: "the host or another bare-metal machine");
	return found;
}

static struct diagnosis module_not_loaded(enum module_state state)
{
	struct diagnosis found = { .cause = "module_not_loaded" };

	error_describe(&found.text, "the module " DRIVER " is %s",
		       state == MODULE_INSTALLED
			       ? "installed but not loaded"
			       : "not loaded, and /lib/modules does not say if it is installed");
	error_hint(&found.text,
		   "run `modprobe " DRIVER "` on the host; to load it at boot, put its "
		   "name in /etc/modules-load.d/armtrace.conf");
	return found;
}

static struct diagnosis module_not_installed(const char *root)
{
	struct diagnosis found = { .cause = "module_not_installed" };
	struct line release = kernel_release(root);

	if (kernel_option(root, "CONFIG_ARM_SPE_PMU") == OPTION_OFF) {
		error_describe(&found.text, "kernel %s was built without the SPE driver",
			       release.text);
		error_hint(&found.text, "boot a kernel built with CONFIG_ARM_SPE_PMU");
		return found;
	}
	error_describe(&found.text, "the module " DRIVER " is not installed for kernel %s",
		       release.text);
	error_hint(&found.text,
		   "install the kernel's extra modules (on Ubuntu, linux-modules-extra-%s), then "
		   "run `modprobe " DRIVER "`",
		   release.text);
	return found;
}

/* KASLR turns KPTI on unless the CPU has E0PD. cpuinfo omits that, but shows its Armv8.5 peer. */
static bool kaslr_forces_kpti(const char *root)
{
	bool has_e0pd = has_word(proc_field(root, "cpuinfo", "Features").text, "frint") &&
			kernel_option(root, "CONFIG_ARM64_E0PD") == OPTION_ON;

	return !has_e0pd && !kernel_argument(root, "nokaslr", NULL) &&
	       kernel_option(root, "CONFIG_RANDOMIZE_BASE") == OPTION_ON;
}

/* The kernel's reading of a boolean argument. */
static bool means_no(const char *value)
{
	return (value[0] && strchr("0nNfF", value[0])) || strncasecmp(value, "of", 2) == 0;
}

/* Why KPTI is taken to be on, or NULL. The meltdown file tells only of CPUs that need it. */
static const char *kpti_evidence(const char *root, uint64_t log)
{
	struct line argument;

	if (log & BIT(LOG_KPTI_ON))
		return "the kernel log says so";
	if (strstr(host_line(root, "/sys/devices/system/cpu/vulnerabilities/meltdown").text, "PTI"))
		return "it guards this CPU against Meltdown";
	if (log & BIT(LOG_REACHES_BOOT) ||
	    kernel_option(root, "CONFIG_UNMAP_KERNEL_AT_EL0") == OPTION_OFF)
		return NULL;
	if (kernel_argument(root, "kpti", &argument))
		return means_no(argument.text) ? NULL : "the kernel's command line asks for it";
	return kaslr_forces_kpti(root) ? "inferred: KASLR turns it on for CPUs before Armv8.5"
				       : NULL;
}

static struct diagnosis kpti(const char *evidence)
{
	struct diagnosis found = { .cause = "kpti" };

	error_describe(&found.text,
		       "kernel page-table isolation (KPTI) is on (%s), and the SPE driver cannot "
		       "work with it",
		       evidence);
	error_hint(
		&found.text,
		"boot with kpti=off, if you accept the security cost: local programs can then "
		"defeat KASLR by timing, and on a CPU that Meltdown affects, read kernel memory");
	return found;
}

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
	struct line architecture = kernel_architecture(root);

	if (!text_after(architecture.text, "aarch64"))
		return not_arm(architecture.text);

	uint64_t log = kernel_log_search(root, log_phrases, ARRAY_SIZE(log_phrases));

	if (log & BIT(LOG_DRIVER_MET_KPTI))
		return kpti("the driver's refusal is in the kernel log");

	bool described = device_is_described(root);
	struct line hypervisor = hypervisor_name(root);

	if (hypervisor.text[0] && !described)
		return virtual_machine(hypervisor.text);

	enum module_state state = kernel_module_state(root, DRIVER);

	if (state == MODULE_ABSENT)
		return module_not_installed(root);
	if (state == MODULE_INSTALLED || state == MODULE_UNKNOWN)
		return module_not_loaded(state);

	/* The driver looks at the buffer's owner only after it has found KPTI off. */
	const char *evidence = log & BIT(LOG_BUFFER_WITHHELD) ? NULL : kpti_evidence(root, log);

	return evidence ? kpti(evidence) : firmware(firmware_fault(log, described), state);
}
