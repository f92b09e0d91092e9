/* What firmware would describe: a device for each PMU, with its CPUs and its interrupt. */
#include <linux/module.h>
#include <linux/perf/arm_pmu.h>
#include <linux/slab.h>

#include "model.h"

#define MAX_PMUS 4

struct slot {
	struct cpumask cpus;
	struct platform_device *device;
	irq_handler_t handler;
	void __percpu *cookies;
};

/* A slot's interrupt number is its index plus one. */
static struct slot slots[MAX_PMUS];

static char *pmus = "all";
module_param(pmus, charp, 0444);
MODULE_PARM_DESC(pmus, "a CPU list for each PMU, separated by colons");

/* Returns the number of PMUs. */
static int parse_pmus(char *text)
{
	struct cpumask taken = CPU_MASK_NONE;
	int n = 0;

	for (char *list; (list = strsep(&text, ":")); n++) {
		if (n == MAX_PMUS || cpulist_parse(list, &slots[n].cpus))
			return -EINVAL;
		if (!cpumask_subset(&slots[n].cpus, cpu_possible_mask) ||
		    cpumask_empty(&slots[n].cpus) || cpumask_intersects(&slots[n].cpus, &taken))
			return -EINVAL;
		cpumask_or(&taken, &taken, &slots[n].cpus);
	}
	return n;
}

static int count_pmus(void)
{
	char *text = kstrdup(pmus, GFP_KERNEL);
	int n = text ? parse_pmus(text) : -ENOMEM;

	kfree(text);
	return n;
}

int board_plug(struct platform_driver *driver)
{
	int n_pmus = count_pmus();
	int r;

	if (n_pmus < 0)
		return n_pmus;
	if (knobs.version < 1 || knobs.version > 3)
		return -EINVAL;

	units_init();
	r = platform_driver_register(driver);
	if (r < 0)
		return r;
	control_start();

	for (int i = 0; i < n_pmus; i++) {
		struct platform_device *device =
			platform_device_register_simple(ARMV8_SPE_PDEV_NAME, i, NULL, 0);

		if (IS_ERR(device)) {
			board_unplug(driver);
			return PTR_ERR(device);
		}
		slots[i].device = device;
	}
	return 0;
}

/* Every open event holds the module, so nothing is recording by now. */
void board_unplug(struct platform_driver *driver)
{
	for (int i = 0; i < MAX_PMUS; i++)
		platform_device_unregister(slots[i].device);
	control_stop();
	platform_driver_unregister(driver);
}

int board_irq(const struct platform_device *device)
{
	return device->id + 1;
}

int board_irq_cpus(int irq, struct cpumask *ret)
{
	cpumask_copy(ret, &slots[irq - 1].cpus);
	return 0;
}

int board_irq_connect(int irq, irq_handler_t handler, void __percpu *cookies)
{
	slots[irq - 1].handler = handler;
	slots[irq - 1].cookies = cookies;
	return 0;
}

void board_irq_raise(int irq)
{
	const struct slot *slot = &slots[irq - 1];

	slot->handler(irq, this_cpu_ptr(slot->cookies));
}
