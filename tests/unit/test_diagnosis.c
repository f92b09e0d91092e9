/* Every host here is constructed: a working server, with the changes that each case names. */
#include <zlib.h>

#include "host/diagnosis.h"
#include "tree.h"
#include "unit.h"

#define CONFIG "boot/config-6.1.0-9-arm64"
#define MODULES "lib/modules/6.1.0-9-arm64"
#define V9_CONFIG "boot/config-6.17.0"
#define ETM "sys/bus/event_source/devices/cs_etm"
#define NO_TRACERS ETM "/cpu0\n" ETM "/cpu2\n"
#define NO_SINKS ETM "/sinks/trbe0\n" ETM "/sinks/trbe2\n"
#define NOT_ETE "sys/bus/coresight/devices/ete0/mgmt/trcdevarch = 0x47724a13\n"
#define RELEASE "proc/sys/kernel/osrelease = "
#define NO_DEVICE "sys/bus/platform/devices\n"
#define NOT_LOADED "sys/module\n"
#define AMAZON "sys/class/dmi/id/sys_vendor = Amazon EC2\nsys/class/dmi/id/product_name = "
#define QEMU "sys/firmware/devicetree/base/compatible = linux,dummy-virt\n"
#define NO_ARGUMENTS "proc/cmdline = ro\n"
#define LOG "dev/kmsg = 6,1,0,-;"
#define PARANOID "proc/sys/kernel/perf_event_paranoid = "
#define NO_CAPABILITIES "proc/self/status = CapEff:\t0000000000000000\n"
#define ONLY_PERFMON "proc/self/status = CapEff:\t0000004000000000\n"

static void assert_diagnosis(struct diagnosis found, const char *cause, const char *phrase)
{
	assert_string_equal(found.cause ? found.cause : "none", cause);
	assert_contains(PATH("%s; %s", found.text.message, found.text.hint), phrase);
	assert_true(!found.cause || found.text.hint[0]);
}

static void assert_missing(const char *root, const char *changes, const char *cause,
			   const char *phrase)
{
	tree_load_host(root, "arm-server", changes);
	assert_diagnosis(diagnose_missing_spe(root), cause, phrase);
}

/* For rings that fit the server's limit on locked memory. */
static void assert_predicted(const char *root, const char *changes, const char *cause,
			     const char *phrase)
{
	tree_load_host(root, "arm-server", changes);
	assert_diagnosis(predict_refusal(root, 4 * MIB), cause, phrase);
}

static void assert_only_note(const char *root, const char *changes, const char *cause,
			     const char *phrase)
{
	tree_load_host(root, "arm-server", changes);

	struct notes notes = diagnose_limits(root, true);

	assert_int_equal(notes.count, 1);
	assert_diagnosis(notes.items[0], cause, phrase);
}

TEST(the_architecture_comes_from_the_tree)
{
	assert_missing(*state, "proc/sys/kernel/arch = x86_64\n" QEMU, "not_arm", "x86_64");
	assert_missing(*state, "proc/sys/kernel/arch\nproc/cpuinfo = vendor_id : GenuineIntel",
		       "not_arm", "another kind");
	assert_missing(*state, "proc/sys/kernel/arch\n" NOT_LOADED, "module_not_loaded", "");
}

TEST(a_virtual_machine_comes_before_its_modules)
{
	assert_missing(*state, NO_DEVICE NOT_LOADED AMAZON "c7g.large", "virtual_machine",
		       ".metal");
	assert_missing(*state, NO_DEVICE QEMU, "virtual_machine", "bare-metal");
	assert_missing(*state, NO_DEVICE "sys/hypervisor/type = xen", "virtual_machine", "xen");
}

TEST(metal_instances_are_not_virtual)
{
	assert_missing(*state, NO_DEVICE NOT_LOADED AMAZON "c8g.metal-24xl", "module_not_loaded",
		       "");
}

TEST(a_described_device_outweighs_a_hypervisor)
{
	assert_missing(*state, QEMU NOT_LOADED, "module_not_loaded", "modprobe");
	assert_missing(*state, QEMU "proc/cmdline = kpti=1", "kpti", "command line");
	assert_missing(*state,
		       QEMU NOT_LOADED NO_DEVICE
		       "sys/bus/platform/devices/pmu/modalias = "
		       "of:NpmuT(null)Carm,statistical-profiling-extension-v1",
		       "module_not_loaded", "");
}

TEST(module_states_are_told_apart)
{
	assert_missing(*state, NOT_LOADED, "module_not_loaded", "installed but not loaded");
	assert_missing(*state, NOT_LOADED MODULES, "module_not_loaded", "does not say");
	assert_missing(*state,
		       NOT_LOADED MODULES "/modules.dep = kernel/other.ko:", "module_not_installed",
		       "linux-modules-extra-6.1.0-9-arm64");
	assert_missing(*state, NOT_LOADED MODULES "/modules.dep =\n" CONFIG " = CONFIG_ARM64=y",
		       "module_not_installed", "built without");
	assert_missing(*state, NOT_LOADED MODULES "/modules.builtin = kernel/arm_spe_pmu.ko",
		       "firmware", "built in");
	assert_missing(*state,
		       NOT_LOADED "sys/bus/platform/drivers/arm_spe_pmu/uevent =", "firmware",
		       "built in");
}

TEST(the_drivers_refusal_outweighs_every_guess)
{
	assert_missing(*state,
		       QEMU NO_DEVICE LOG "arm_spe_pmu arm,spe-v1: profiling buffer inaccessible.",
		       "kpti", "security cost");
}

TEST(kpti_is_found_though_meltdown_says_not_affected)
{
	assert_missing(*state, LOG "CPU features: detected: Kernel page table isolation (KPTI)",
		       "kpti", "kernel log");
	assert_missing(*state, "proc/cmdline = kpti=off kpti=on -- kpti=off", "kpti",
		       "command line");
	assert_missing(*state, NO_ARGUMENTS, "kpti", "KASLR turns it on");
	assert_missing(*state, "proc/cmdline = mitigations=off", "kpti", "KASLR turns it on");
	assert_missing(*state, "sys/devices/system/cpu/vulnerabilities/meltdown = Mitigation: PTI",
		       "kpti", "guards this CPU");
}

TEST(kpti_is_not_blamed_where_it_is_off)
{
	assert_missing(*state, "proc/cmdline = kpti=0", "firmware", "");
	assert_missing(*state, "proc/cmdline = nokaslr", "firmware", "");
	assert_missing(*state, NO_ARGUMENTS "proc/cpuinfo = Features : fp frint bti", "firmware",
		       "");
	assert_missing(*state, NO_ARGUMENTS CONFIG " = CONFIG_RANDOMIZE_BASE=y", "firmware", "");
	assert_missing(*state, NO_ARGUMENTS LOG "Booting Linux on physical CPU 0x0", "firmware",
		       "");
}

TEST(firmware_is_what_remains)
{
	assert_missing(*state, NO_DEVICE, "firmware", "describes no SPE device");
	assert_missing(*state, "", "firmware", "could not use the device");
	assert_missing(*state, NO_ARGUMENTS LOG "profiling buffer owned by higher exception level",
		       "firmware", "keeps the profiling buffer");
}

TEST(privilege_depends_on_the_paranoid_level)
{
	assert_predicted(*state, PARANOID "3", "none", "");
	assert_predicted(*state, ONLY_PERFMON PARANOID "3", "paranoid", "CAP_SYS_ADMIN");
	assert_predicted(*state, ONLY_PERFMON, "none", "");
	assert_predicted(*state, NO_CAPABILITIES PARANOID "1", "capabilities", "CAP_PERFMON");
	assert_predicted(*state, NO_CAPABILITIES PARANOID "0", "none", "");
	assert_predicted(*state, "proc/self/ns/user -> user:[4026532000]", "capabilities",
			 "user namespace");
	assert_predicted(*state, "proc/sys/kernel/perf_event_paranoid", "no_perf_events", "");
}

TEST(locked_memory_is_the_allowance_plus_the_limit)
{
	const uint64_t allowed = 8 * MIB + 516 * KIB * 4;

	tree_load_host(*state, "arm-server", ONLY_PERFMON);
	assert_null(predict_refusal(*state, allowed).cause);
	assert_diagnosis(predict_refusal(*state, allowed + 1), "locked_memory", "10502145 bytes");
	assert_diagnosis(predict_refusal(*state, GIB), "locked_memory", "10502144 bytes");
	assert_diagnosis(diagnose_refusal(*state, "arm_spe_0", STEP_MAP, -EPERM, MIB),
			 "locked_memory", "other rings");
}

TEST(locked_memory_can_be_unlimited)
{
	static const char *const ways[] = {
		"", ONLY_PERFMON PARANOID "-1",
		ONLY_PERFMON "proc/self/limits = Max locked memory  unlimited  unlimited  bytes"
	};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		tree_load_host(*state, "arm-server", ways[i]);
		assert_null(predict_refusal(*state, GIB).cause);
	}
}

TEST(a_refusal_is_explained_by_its_errno)
{
	tree_load_host(*state, "arm-server", "");
	assert_diagnosis(diagnose_refusal(*state, "arm_spe_1", STEP_OPEN, -EBUSY, 0), "busy",
			 "arm_spe_1");
	assert_diagnosis(diagnose_refusal(*state, "cpu-clock", STEP_OPEN, -EPERM, 0), "refused",
			 "seccomp");
	assert_diagnosis(diagnose_refusal(*state, "arm_spe_0", STEP_MAP, -ENOMEM, 0), "refused",
			 "errno 12");
	tree_apply(*state, NO_CAPABILITIES PARANOID "3");
	assert_diagnosis(diagnose_refusal(*state, "cpu-clock", STEP_OPEN, -EACCES, 0), "paranoid",
			 "is 3");
}

TEST(each_limit_gets_its_note)
{
	assert_only_note(*state, CONFIG " = # CONFIG_PID_IN_CONTEXTIDR is not set",
			 "no_context_ids", "switch records");
	assert_int_equal(diagnose_limits(*state, false).count, 0);
	assert_only_note(*state, NO_CAPABILITIES, "no_context_ids", "CAP_PERFMON");
	assert_only_note(*state, "proc/self/ns/pid -> pid:[4026532001]", "pid_namespace", "host");
	assert_only_note(*state, "proc/kallsyms = 0000000000000000 T _text",
			 "hidden_kernel_addresses", "CAP_SYSLOG");
}

TEST(the_kernels_configuration_may_be_missing_or_compressed)
{
	tree_load_host(*state, "arm-server", CONFIG);
	assert_int_equal(diagnose_limits(*state, true).count, 0);

	gzFile file = gzopen(PATH("%s/proc/config.gz", (char *)*state), "w");

	assert_true(gzputs(file, "CONFIG_ARM64=y\n") > 0);
	assert_ok(gzclose(file));
	assert_int_equal(diagnose_limits(*state, true).count, 1);
}

static void assert_etm(const char *root, const char *changes, const char *cause, const char *phrase)
{
	tree_load_host(root, "armv9-server", changes);
	assert_diagnosis(diagnose_missing_etm(root), cause, phrase);
}

TEST(missing_tracers_have_one_cause)
{
	assert_etm(*state, "", "none", "");
	assert_etm(*state, ETM "\nproc/sys/kernel/arch = x86_64", "not_arm", "CoreSight");
	assert_etm(*state, NO_TRACERS NO_DEVICE NOT_LOADED QEMU, "virtual_machine", "CoreSight");
	assert_etm(*state, NO_TRACERS NOT_LOADED QEMU, "module_not_loaded",
		   "modprobe coresight-etm4x");
	assert_etm(*state,
		   ETM "\n" NOT_LOADED "lib/modules/6.17.0/modules.dep =", "module_not_installed",
		   "linux-modules-extra");
	assert_etm(*state, ETM "\n" NOT_LOADED "lib/modules/6.17.0/modules.dep =\n" V9_CONFIG " =",
		   "module_not_installed", "CONFIG_CORESIGHT_SOURCE_ETM4X");
	assert_etm(*state, NO_TRACERS NO_DEVICE, "firmware", "describes no tracer");
	assert_etm(*state, NO_TRACERS NO_DEVICE "sys/bus/amba/devices/22040000.etm/id = 0",
		   "firmware", "could not use");
}

TEST(kpti_explains_a_missing_sink_only_for_ete)
{
	assert_etm(*state, NO_SINKS, "no_sink", "coresight-trbe");
	assert_etm(*state, NO_SINKS "proc/cmdline = kpti=on", "kpti", "TRBE");
	assert_etm(*state, NO_SINKS NOT_ETE "proc/cmdline = kpti=on", "no_sink",
		   "-a coresight-tmc");
	assert_etm(*state, "proc/cmdline = kpti=on", "none", "");
}

static void assert_branch(const char *root, const char *changes, const char *cause,
			  const char *phrase)
{
	tree_load_host(root, "armv9-server", changes);
	assert_diagnosis(diagnose_missing_branch(root), cause, phrase);
}

TEST(missing_branch_records_have_one_cause)
{
	assert_branch(*state, "proc/sys/kernel/arch = x86_64", "not_arm", "BRBE");
	assert_branch(*state, QEMU, "virtual_machine", "BRBE");
	assert_branch(*state, RELEASE "6.9.12-arm64", "kernel_too_old", "6.9.12-arm64");
	assert_branch(*state, RELEASE "6.16.3\nboot/config-6.16.3 =", "kernel_too_old", "6.17");
	assert_branch(*state, V9_CONFIG " =", "driver_not_built", "CONFIG_ARM64_BRBE");
	assert_branch(*state, "", "no_hardware", "no BRBE");
	assert_branch(*state, RELEASE "7.0.1", "no_hardware", "");
	assert_branch(*state, RELEASE "6.8.0\nboot/config-6.8.0 = CONFIG_ARM64_BRBE=y",
		      "no_hardware", "");
}

TEST(an_errno_means_what_its_pmu_means_by_it)
{
	const char *core = "armv8_pmuv3_0";

	tree_load_host(*state, "armv9-server", "");
	assert_diagnosis(diagnose_refusal(*state, "cs_etm", STEP_OPEN, -EBUSY, 0), "busy",
			 "whole CPUs");
	assert_diagnosis(diagnose_refusal(*state, "cs_etm", STEP_MAP, -ENOMEM, 0), "no_sink",
			 "trace id");
	assert_diagnosis(diagnose_refusal(*state, "cs_etm", STEP_OPEN, -ENOMEM, 0), "refused",
			 "errno 12");
	assert_diagnosis(diagnose_refusal(*state, core, STEP_OPEN, -EBUSY, 0), "busy", "reserved");
	assert_diagnosis(diagnose_refusal(*state, core, STEP_OPEN, -EOPNOTSUPP, 0), "refused",
			 "branch records");
	assert_diagnosis(diagnose_refusal(*state, core, STEP_MAP, -ENOMEM, 0), "refused",
			 "free some memory");
}

static void assert_only_etm_note(const char *root, const char *changes, const char *cause,
				 const char *phrase)
{
	tree_load_host(root, "armv9-server", changes);

	struct notes notes = diagnose_etm_limits(root);

	assert_int_equal(notes.count, 1);
	assert_diagnosis(notes.items[0], cause, phrase);
}

TEST(each_limit_of_etm_gets_its_note)
{
	assert_only_etm_note(*state, V9_CONFIG " =", "no_context_ids", "which thread");
	assert_only_etm_note(*state, "proc/self/ns/pid -> pid:[1]", "pid_namespace",
			     "out of trace");
	assert_only_etm_note(*state, "proc/kcore", "no_kcore", "CONFIG_PROC_KCORE");
	assert_only_etm_note(*state, "proc/kcore -> /dev/null", "no_kcore", "CAP_SYS_RAWIO");
	tree_apply(*state, V9_CONFIG " =\nproc/self/ns/pid -> pid:[1]\nproc/kallsyms");
	assert_int_equal(diagnose_etm_limits(*state).count, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		tree_test(the_architecture_comes_from_the_tree),
		tree_test(a_virtual_machine_comes_before_its_modules),
		tree_test(metal_instances_are_not_virtual),
		tree_test(a_described_device_outweighs_a_hypervisor),
		tree_test(module_states_are_told_apart),
		tree_test(the_drivers_refusal_outweighs_every_guess),
		tree_test(kpti_is_found_though_meltdown_says_not_affected),
		tree_test(kpti_is_not_blamed_where_it_is_off),
		tree_test(firmware_is_what_remains),
		tree_test(privilege_depends_on_the_paranoid_level),
		tree_test(locked_memory_is_the_allowance_plus_the_limit),
		tree_test(locked_memory_can_be_unlimited),
		tree_test(a_refusal_is_explained_by_its_errno),
		tree_test(each_limit_gets_its_note),
		tree_test(the_kernels_configuration_may_be_missing_or_compressed),
		tree_test(missing_tracers_have_one_cause),
		tree_test(kpti_explains_a_missing_sink_only_for_ete),
		tree_test(missing_branch_records_have_one_cause),
		tree_test(an_errno_means_what_its_pmu_means_by_it),
		tree_test(each_limit_of_etm_gets_its_note),
	};

	return cmocka_run_group_tests_name("diagnosis", tests, NULL, NULL);
}
