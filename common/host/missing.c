#include "host/missing.h"

#include <strings.h>

#include "base/file.h"

enum {
	LOG_KPTI_ON,
	LOG_REACHES_BOOT
};

static const char *const log_phrases[] = {
	[LOG_KPTI_ON] = "Kernel page table isolation (KPTI)",
	[LOG_REACHES_BOOT] = "Booting Linux on physical CPU",
};

struct diagnosis check_architecture(const char *root, const struct feature *feature)
{
	struct line architecture = kernel_architecture(root);
	struct diagnosis found = { .cause = "not_arm" };

	if (text_after(architecture.text, "aarch64"))
		return (struct diagnosis){ 0 };
	error_describe(&found.text, "%s is a feature of 64-bit Arm CPUs, and this machine is %s",
		       feature->name, architecture.text[0] ? architecture.text : "of another kind");
	error_hint(&found.text, "use the sample source here, or record on %s", feature->hardware);
	return found;
}

bool device_is_described(const char *root, const char *bus, const char *sign)
{
	AUTO(closedir) DIR *devices = opendir(PATH("%s/sys/bus/%s/devices", root, bus));

	for (const char *name; (name = directory_next(devices));)
		if (strstr(name, sign) ||
		    strstr(host_line(root, PATH("/sys/bus/%s/devices/%s/modalias", bus, name)).text,
			   sign))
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

struct diagnosis check_bare_metal(const char *root, const struct feature *feature)
{
	struct line hypervisor = hypervisor_name(root);
	struct diagnosis found = { .cause = "virtual_machine" };

	if (!hypervisor.text[0])
		return (struct diagnosis){ 0 };
	error_describe(&found.text,
		       "this is a virtual machine (%s), and its hypervisor does not offer %s",
		       hypervisor.text, feature->name);
	error_hint(&found.text, "record on %s, or use the sample source here",
		   feature->amazon_instance && strstr(hypervisor.text, "Amazon")
			   ? feature->amazon_instance
			   : "the host or another bare-metal machine");
	return found;
}

static struct diagnosis module_not_loaded(const char *module, enum module_state state)
{
	struct diagnosis found = { .cause = "module_not_loaded" };

	error_describe(&found.text, "the module %s is %s", module,
		       state == MODULE_INSTALLED
			       ? "installed but not loaded"
			       : "not loaded, and /lib/modules does not say if it is installed");
	error_hint(&found.text,
		   "run `modprobe %s` on the host; to load it at boot, put its "
		   "name in /etc/modules-load.d/armtrace.conf",
		   module);
	return found;
}

static struct diagnosis module_not_installed(const char *root, const struct feature *feature)
{
	struct diagnosis found = { .cause = "module_not_installed" };
	struct line release = kernel_release(root);

	if (kernel_option(root, feature->option) == OPTION_OFF) {
		error_describe(&found.text, "kernel %s was built without the %s driver",
			       release.text, feature->name);
		error_hint(&found.text, "boot a kernel built with %s", feature->option);
		return found;
	}
	error_describe(&found.text, "the module %s is not installed for kernel %s", feature->module,
		       release.text);
	error_hint(&found.text,
		   "install the kernel's extra modules (on Ubuntu, linux-modules-extra-%s), then "
		   "run `modprobe %s`",
		   release.text, feature->module);
	return found;
}

struct diagnosis check_module(const char *root, const struct feature *feature,
			      enum module_state state)
{
	if (state == MODULE_ABSENT)
		return module_not_installed(root, feature);
	if (state == MODULE_INSTALLED || state == MODULE_UNKNOWN)
		return module_not_loaded(feature->module, state);
	return (struct diagnosis){ 0 };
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

/* The meltdown file tells only of CPUs that need it. */
const char *kpti_evidence(const char *root)
{
	uint64_t log = kernel_log_search(root, log_phrases, ARRAY_SIZE(log_phrases));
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

struct diagnosis blame_kpti(const char *driver, const char *evidence)
{
	struct diagnosis found = { .cause = "kpti" };

	error_describe(&found.text,
		       "kernel page-table isolation (KPTI) is on (%s), and the %s driver cannot "
		       "work with it",
		       evidence, driver);
	error_hint(
		&found.text,
		"boot with kpti=off, if you accept the security cost: local programs can then "
		"defeat KASLR by timing, and on a CPU that Meltdown affects, read kernel memory");
	return found;
}
