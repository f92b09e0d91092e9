/*
 * Compiles the kernel's SPE driver, unmodified, with its hardware accesses led to the model.
 * The kernel's headers come first so that their own inline functions keep the real accessors.
 */
#include <linux/irq.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/perf/arm_pmu.h>
#include <linux/perf_event.h>
#include <linux/vmalloc.h>

#include "model.h"

#undef pr_fmt
#undef read_cpuid
#undef read_sysreg_s
#undef write_sysreg_s
#undef psb_csync
#undef platform_driver_register

/* The driver reads one ID register, for PMSVer in bits 35:32. */
#define read_cpuid(reg) ((u64)knobs.version << 32)
#define read_sysreg_s(reg) unit_read(reg)
#define write_sysreg_s(value, reg) unit_write(reg, value)
#define psb_csync() barrier()

#define vmap ring_map
#define vunmap ring_unmap

#define platform_driver_register board_plug
#define platform_driver_unregister board_unplug
#define platform_get_irq(device, index) board_irq(device)
#define irq_is_percpu(irq) true
#define irq_get_percpu_devid_partition board_irq_cpus
#define request_percpu_irq(irq, handler, name, cookies) board_irq_connect(irq, handler, cookies)
#define free_percpu_irq(irq, cookies) board_irq_connect(irq, NULL, NULL)
#define enable_percpu_irq(irq, type) unit_irq_unmask(irq)
#define disable_percpu_irq(irq) ((void)(irq), unit_irq_mask())

/* From Debian's linux-source package, by way of the lab's cache. */
#include <arm_spe_pmu.c>
