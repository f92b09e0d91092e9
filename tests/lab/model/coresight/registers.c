/* What a tracer shows in sysfs. Its drvdata is its CPU's number. */
#include "model.h"

struct id_register {
	struct device_attribute attribute;
	u32 etm, ete;
};

static ssize_t register_show(struct device *device, struct device_attribute *attribute, char *out)
{
	const struct id_register *reg = container_of(attribute, struct id_register, attribute);

	return sysfs_emit(out, "0x%x\n", knobs.sink == SINK_TRBE ? reg->ete : reg->etm);
}

#define REGISTER(name, etm, ete)                                                                   \
	static struct id_register name = { __ATTR(name, 0444, register_show, NULL), etm, ete }

/* 64-bit timestamps and cycle counts; no branch broadcast and no return stack. */
REGISTER(trcidr0, 0x28000c81, 0x28000c81);
REGISTER(trcidr1, 0x4100f423, 0x4100fff0);
/* 32-bit context ids and VMIDs; the VMID field can hold CONTEXTIDR_EL2. */
REGISTER(trcidr2, 0x20001088, 0xc0001088);
/* No speculation. */
REGISTER(trcidr8, 0, 0);
REGISTER(trcauthstatus, 0xcc, 0xcc);
REGISTER(trcdevarch, 0x47724a13, 0x47705a13);

static ssize_t cpu_show(struct device *device, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "%ld\n", (long)dev_get_drvdata(device));
}
static DEVICE_ATTR_RO(cpu);

/* The virtual counter. */
static ssize_t ts_source_show(struct device *device, struct device_attribute *attribute, char *out)
{
	return sysfs_emit(out, "1\n");
}
static DEVICE_ATTR_RO(ts_source);

static struct attribute *top[] = { &dev_attr_cpu.attr, &dev_attr_ts_source.attr, NULL };
static struct attribute *trcidr[] = { &trcidr0.attribute.attr, &trcidr1.attribute.attr,
				      &trcidr2.attribute.attr, &trcidr8.attribute.attr, NULL };
static struct attribute *mgmt[] = { &trcauthstatus.attribute.attr, &trcdevarch.attribute.attr,
				    NULL };

static const struct attribute_group top_group = { .attrs = top };
static const struct attribute_group trcidr_group = { .name = "trcidr", .attrs = trcidr };
static const struct attribute_group mgmt_group = { .name = "mgmt", .attrs = mgmt };

const struct attribute_group *register_groups[] = { &top_group, &trcidr_group, &mgmt_group, NULL };
