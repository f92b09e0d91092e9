#include "host/privilege.h"

#include <ctype.h>
#include <linux/capability.h>

#include "base/file.h"
#include "host/kernel.h"
#include "host/pmu.h"

/* The kernel gives its initial namespaces fixed inode numbers. */
#define INITIAL_PID_NAMESPACE "pid:[4026531836]"
#define INITIAL_USER_NAMESPACE "user:[4026531837]"

static bool outside_namespace(const char *root, const char *kind, const char *initial)
{
	char target[64] = "";

	return readlink(PATH("%s/proc/self/ns/%s", root, kind), target, sizeof(target) - 1) > 0 &&
	       !text_equal(target, initial);
}

bool host_in_pid_namespace(const char *root)
{
	return outside_namespace(root, "pid", INITIAL_PID_NAMESPACE);
}

/* Each user has an allowance for each online CPU; the excess counts against RLIMIT_MEMLOCK. */
static uint64_t lockable_bytes(const char *root)
{
	struct line limit = proc_field(root, "self/limits", "Max locked memory");
	struct cpulist online = { 0 };
	int64_t allowance_kib = 0;

	if (!isdigit((unsigned char)limit.text[0]))
		return UINT64_MAX;
	if (host_online_cpus(root, &online) < 0 ||
	    file_read_number(PATH("%s/proc/sys/kernel/perf_event_mlock_kb", root), &allowance_kib) <
		    0)
		allowance_kib = 0;
	return strtoull(limit.text, NULL, 10) +
	       (uint64_t)allowance_kib * KIB * cpulist_count(&online);
}

struct privilege privilege_read(const char *root)
{
	struct privilege has = { .user_namespace =
					 outside_namespace(root, "user", INITIAL_USER_NAMESPACE) };
	uint64_t effective = strtoull(proc_field(root, "self/status", "CapEff").text, NULL, 16);

	if (has.user_namespace)
		effective = 0;
	has.has_perf_events = file_read_number(PATH("%s/proc/sys/kernel/perf_event_paranoid", root),
					       &has.paranoid) == 0;
	has.sys_admin = effective & BIT(CAP_SYS_ADMIN);
	has.perfmon = has.sys_admin || effective & BIT(CAP_PERFMON);
	has.ipc_lock = effective & BIT(CAP_IPC_LOCK);
	has.lockable_bytes = has.ipc_lock || has.paranoid < 0 ? UINT64_MAX : lockable_bytes(root);
	return has;
}
