/* Turns the errno of perf_event_open or mmap into the rule that caused it. */
#include <inttypes.h>

#include "base/units.h"
#include "host/diagnosis.h"
#include "host/pmu.h"
#include "host/privilege.h"

#define DEBIAN_PARANOID 3 /* from here on, Debian's kernels ignore CAP_PERFMON */
#define STOP_THE_OTHER                                                                             \
	"stop the other profiler, such as perf; `ls -l /proc/*/fd | grep -e perf_event -e "        \
	"^/proc` shows who holds perf events"

static struct diagnosis no_perf_events(void)
{
	return DIAGNOSIS("no_perf_events", "this kernel has no perf events",
			 "boot a kernel built with CONFIG_PERF_EVENTS; a sandbox that emulates the "
			 "kernel, such as gVisor, cannot record");
}

static struct diagnosis check_right_to_open(const struct privilege *has)
{
	struct diagnosis found = { 0 };

	if (has->paranoid <= 0 || has->sys_admin)
		return found;
	if (has->user_namespace)
		return DIAGNOSIS("capabilities",
				 "this process is in a user namespace, where capabilities give no "
				 "right to record whole CPUs",
				 "run it on the host, or in a container without a user namespace");
	if (has->paranoid >= DEBIAN_PARANOID) {
		found.cause = "paranoid";
		error_describe(
			&found.text,
			"kernel.perf_event_paranoid is %" PRId64
			", at which only CAP_SYS_ADMIN may record, and this process lacks it",
			has->paranoid);
		error_hint(&found.text, "run as root or through armtraced.service; after `sysctl "
					"kernel.perf_event_paranoid=2`, CAP_PERFMON is enough");
	} else if (!has->perfmon) {
		found.cause = "capabilities";
		error_describe(&found.text,
			       "recording whole CPUs needs CAP_PERFMON while "
			       "kernel.perf_event_paranoid is %" PRId64
			       ", and this process lacks it",
			       has->paranoid);
		error_hint(&found.text, "run as root or through armtraced.service, or grant "
					"CAP_PERFMON and CAP_IPC_LOCK");
	}
	return found;
}

static struct diagnosis locked_memory(const struct privilege *has, uint64_t ring_bytes)
{
	struct diagnosis found = { .cause = "locked_memory" };
	bool would_fit = ring_bytes <= has->lockable_bytes;

	error_describe(
		&found.text,
		"the rings need %s (%" PRIu64 " bytes) of locked memory, and this process is "
		"allowed %s (%" PRIu64 " bytes)%s",
		size_format(ring_bytes).text, ring_bytes, size_format(has->lockable_bytes).text,
		has->lockable_bytes, would_fit ? ", less what this user's other rings hold" : "");
	error_hint(&found.text,
		   "grant CAP_IPC_LOCK, raise the limit (`ulimit -l %" PRIu64
		   "`, or LimitMEMLOCK= in a unit), or lower ring-size",
		   ROUND_UP(ring_bytes, KIB) / KIB);
	return found;
}

static struct diagnosis busy(const char *pmu)
{
	struct diagnosis found = { .cause = "busy" };

	error_describe(&found.text, "%s admits one user at a time, and another has it open", pmu);
	error_hint(&found.text, STOP_THE_OTHER);
	return found;
}

static struct diagnosis check_etm_refusal(enum host_step step, int code)
{
	if (code == -EBUSY)
		return DIAGNOSIS(
			"busy",
			ETM_PMU " admits one user on each CPU, and never traces a process while it "
				"traces whole CPUs; another user has it open",
			STOP_THE_OTHER);

	/* The driver gives this errno for whatever it cannot set up. */
	if (step == STEP_MAP && code == -ENOMEM)
		return DIAGNOSIS(
			"no_sink",
			ETM_PMU
			" found no sink, no path to the sink, or no free trace id for a CPU",
			"set sink to one in " PMU_DEVICES "/" ETM_PMU
			"/sinks that those CPUs reach, run "
			"`modprobe -a coresight-tmc coresight-funnel coresight-replicator`, or "
			"record fewer cpus");
	return (struct diagnosis){ 0 };
}

/* A core PMU is shared, so the rule of one user does not explain these. */
static struct diagnosis check_branch_refusal(const char *pmu, enum host_step step, int code)
{
	struct diagnosis found = { 0 };

	if (code == -EBUSY) {
		found.cause = "busy";
		error_describe(&found.text, "another user has reserved %s or its branch records",
			       pmu);
		error_hint(&found.text, STOP_THE_OTHER);
	} else if (step == STEP_OPEN && code == -EOPNOTSUPP) {
		found.cause = "refused";
		error_describe(&found.text,
			       "%s lists branch records, but cannot sample with them (errno %d)",
			       pmu, -code);
		error_hint(&found.text, "check in `dmesg` that the PMU has its overflow interrupt, "
					"or use the sample source");
	}
	return found;
}

static struct diagnosis check_pmu_refusal(const char *root, const char *pmu, enum host_step step,
					  int code)
{
	if (text_equal(pmu, ETM_PMU))
		return check_etm_refusal(step, code);
	if (pmu_has_branches(root, pmu))
		return check_branch_refusal(pmu, step, code);
	return code == -EBUSY ? busy(pmu) : (struct diagnosis){ 0 };
}

static const char *general_remedy(int code)
{
	switch (-code) {
	case EACCES:
	case EPERM:
	case ENOSYS:
		return "look for a seccomp filter (containers have one by default), kernel "
		       "lockdown, "
		       "or an SELinux or AppArmor rule that forbids perf_event_open";
	case EMFILE:
	case ENFILE:
		return "raise the limit on open files (`ulimit -n`, or LimitNOFILE= in a unit)";
	case ENOMEM:
		return "lower ring-size, or free some memory";
	case EOPNOTSUPP:
	case E2BIG:
		return "remove the filters and options that this hardware or kernel lacks";
	default:
		return "check the recording's options, and read `dmesg` for the driver's reason";
	}
}

static struct diagnosis other_refusal(const char *pmu, enum host_step step, int code)
{
	struct diagnosis found = { .cause = "refused" };

	error_describe(&found.text, "the kernel refused to %s %s: %s (errno %d)",
		       step == STEP_OPEN ? "open" : "map a ring for", pmu, strerror(-code), -code);
	error_hint(&found.text, "%s", general_remedy(code));
	return found;
}

struct diagnosis diagnose_refusal(const char *root, const char *pmu, enum host_step step, int code,
				  uint64_t ring_bytes)
{
	struct privilege has = privilege_read(root);
	struct diagnosis of_pmu = check_pmu_refusal(root, pmu, step, code);

	if (of_pmu.cause)
		return of_pmu;
	if (code == -ENOSYS && !has.has_perf_events)
		return no_perf_events();
	if (step == STEP_MAP && code == -EPERM && has.lockable_bytes != UINT64_MAX)
		return locked_memory(&has, ring_bytes);
	if (step == STEP_OPEN && (code == -EACCES || code == -EPERM)) {
		struct diagnosis found = check_right_to_open(&has);

		if (found.cause)
			return found;
	}
	return other_refusal(pmu, step, code);
}

struct diagnosis predict_refusal(const char *root, uint64_t ring_bytes)
{
	struct privilege has = privilege_read(root);
	struct diagnosis found = has.has_perf_events ? check_right_to_open(&has) : no_perf_events();

	if (!found.cause && ring_bytes > has.lockable_bytes)
		return locked_memory(&has, ring_bytes);
	return found;
}
