/* What makes a working source tell less than it could. */
#include "base/file.h"
#include "host/diagnosis.h"
#include "host/kernel.h"
#include "host/pmu.h"
#include "host/privilege.h"

#define FROM_SWITCHES ", so threads come from switch records, which are inexact near a switch"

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
	return DIAGNOSIS(
		"pid_namespace",
		"this process is in a PID namespace, so it cannot name processes outside "
		"it, and the hardware's thread ids are not the ones it sees",
		"run it in the host's PID namespace (docker --pid=host, or hostPID: true)");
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
