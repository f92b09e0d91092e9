/* What makes a working source tell less than it could. */
#include <fcntl.h>

#include "base/file.h"
#include "host/diagnosis.h"
#include "host/kernel.h"
#include "host/pmu.h"
#include "host/privilege.h"

#define FROM_SWITCHES ", so threads come from switch records, which are inexact near a switch"
#define USE_HOST_PIDS "run it in the host's PID namespace (docker --pid=host, or hostPID: true)"

static struct diagnosis check_context_ids(const char *root)
{
	if (kernel_option(root, "CONFIG_PID_IN_CONTEXTIDR") == OPTION_OFF)
		return DIAGNOSIS("no_context_ids",
				 "the kernel lacks CONFIG_PID_IN_CONTEXTIDR" FROM_SWITCHES,
				 "for exact threads, boot a kernel built with that option");
	if (!privilege_read(root).perfmon)
		return DIAGNOSIS(
			"no_context_ids",
			"without CAP_PERFMON the kernel may withhold thread ids" FROM_SWITCHES,
			"run as root or through armtraced.service, or grant CAP_PERFMON");
	return (struct diagnosis){ 0 };
}

static struct diagnosis check_pid_namespace(const char *root)
{
	if (!host_in_pid_namespace(root))
		return (struct diagnosis){ 0 };
	return DIAGNOSIS("pid_namespace",
			 "this process is in a PID namespace, so it cannot name processes outside "
			 "it, and the hardware's thread ids are not the ones it sees",
			 USE_HOST_PIDS);
}

/* Judges by the first function, since some data symbols truly are at 0. */
static bool kernel_addresses_are_visible(const char *root)
{
	AUTO(fclose) FILE *symbols = fopen(PATH("%s/proc/kallsyms", root), "re");
	struct line line;

	while (symbols && fgets(line.text, sizeof(line.text), symbols)) {
		char *rest;
		uint64_t address = strtoull(line.text, &rest, 16);

		if (text_after(rest, " T ") || text_after(rest, " t "))
			return address != 0;
	}
	return false;
}

static struct diagnosis check_kernel_addresses(const char *root)
{
	if (kernel_addresses_are_visible(root))
		return (struct diagnosis){ 0 };
	return DIAGNOSIS("hidden_kernel_addresses",
			 "/proc/kallsyms gives this process no addresses, so kernel functions go "
			 "unnamed",
			 "grant CAP_SYSLOG, and keep kernel.kptr_restrict below 2");
}

/* Unlike SPE's, this driver asks for no capability before it traces them. */
static struct diagnosis check_etm_context_ids(const char *root)
{
	if (kernel_option(root, "CONFIG_PID_IN_CONTEXTIDR") != OPTION_OFF)
		return (struct diagnosis){ 0 };
	return DIAGNOSIS("no_context_ids",
			 "the kernel lacks CONFIG_PID_IN_CONTEXTIDR, so the trace does not say "
			 "which thread ran",
			 "boot a kernel built with that option");
}

static struct diagnosis check_etm_pid_namespace(const char *root)
{
	if (!host_in_pid_namespace(root))
		return (struct diagnosis){ 0 };
	return DIAGNOSIS("pid_namespace",
			 "this process is in a PID namespace, so it cannot name processes outside "
			 "it, and the kernel leaves thread ids out of trace that starts inside it",
			 USE_HOST_PIDS);
}

static struct diagnosis check_kcore(const char *root)
{
	SCOPED(fd_close) int fd = open(PATH("%s/proc/kcore", root), O_RDONLY | O_CLOEXEC);
	bool is_absent = fd < 0 && errno == ENOENT;
	char first;

	if (is_absent)
		return DIAGNOSIS("no_kcore", "there is no /proc/kcore, so kernel trace has gaps",
				 "boot a kernel built with CONFIG_PROC_KCORE, or set kernel = no");

	/* Containers mask it with /dev/null, which opens. */
	if (fd < 0 || file_read_at(fd, &first, 1, 0) != 1)
		return DIAGNOSIS(
			"no_kcore",
			"this process cannot read /proc/kcore, so kernel trace has gaps",
			"run as root with CAP_SYS_RAWIO, where neither kernel lockdown nor a "
			"sandbox hides the file, or set kernel = no");
	return (struct diagnosis){ 0 };
}

static void add_note(struct notes *notes, struct diagnosis note)
{
	if (note.cause)
		notes->items[notes->count++] = note;
}

struct notes diagnose_limits(const char *root, bool spe)
{
	struct notes notes = { 0 };

	if (spe)
		add_note(&notes, check_context_ids(root));
	add_note(&notes, check_pid_namespace(root));
	add_note(&notes, check_kernel_addresses(root));
	return notes;
}

struct notes diagnose_etm_limits(const char *root)
{
	struct notes notes = { 0 };

	add_note(&notes, check_etm_context_ids(root));
	add_note(&notes, check_etm_pid_namespace(root));
	add_note(&notes, check_kernel_addresses(root));
	add_note(&notes, check_kcore(root));
	return notes;
}
