#include "base/file.h"
#include "host/kernel.h"
#include "host/pmu.h"

#define CPU_DEVICES "/sys/devices/system/cpu"

int host_read_cpulist(const char *path, struct cpulist *ret)
{
	char line[MAX_CPUS * 3]; /* every other CPU, with commas */

	TRY(file_read_line(path, line, sizeof(line)));
	if (line[0])
		return cpulist_parse(line, ret, NULL);
	*ret = (struct cpulist){ 0 };
	return 0;
}

int host_online_cpus(const char *root, struct cpulist *ret)
{
	return host_read_cpulist(PATH("%s" CPU_DEVICES "/online", root), ret);
}

int host_present_cpus(const char *root, struct cpulist *ret)
{
	int r = host_read_cpulist(PATH("%s" CPU_DEVICES "/present", root), ret);

	return r == -ENOENT ? host_online_cpus(root, ret) : r;
}

uint64_t host_cpu_midr(const char *root, int cpu)
{
	int64_t midr;
	int r = file_read_number(
		PATH("%s" CPU_DEVICES "/cpu%d/regs/identification/midr_el1", root, cpu), &midr);

	return r < 0 ? 0 : (uint64_t)midr;
}

void host_cpu_model(const char *root, char *model, size_t size)
{
	text_copy(model, size, proc_field(root, "cpuinfo", "model name").text);
}
