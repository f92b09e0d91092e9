#include "decode/core.h"

#define ARM 0x41
#define NEOVERSE_N1 0xd0c

static const struct source_codes no_codes;

static const struct source_codes arm_codes = { {
	[0] = DATA_SOURCE_L1D,
	[8] = DATA_SOURCE_L2,
	[9] = DATA_SOURCE_PEER_CORE,
	[10] = DATA_SOURCE_LOCAL_CLUSTER,
	[11] = DATA_SOURCE_SYSTEM_CACHE,
	[12] = DATA_SOURCE_PEER_CLUSTER,
	[13] = DATA_SOURCE_REMOTE,
	[14] = DATA_SOURCE_DRAM,
} };

/* Code 0 is any other cache or device on the chip. */
static const struct source_codes ampere_codes = { {
	[0] = DATA_SOURCE_PEER_CORE,
	[3] = DATA_SOURCE_SYSTEM_CACHE,
	[5] = DATA_SOURCE_REMOTE,
	[7] = DATA_SOURCE_DRAM,
	[8] = DATA_SOURCE_L1D,
	[9] = DATA_SOURCE_L2,
} };

/* The second code of a pair is for a modified line. Code 13, uncached, has no equivalent. */
static const struct source_codes hisilicon_codes = { {
	[0] = DATA_SOURCE_PEER_CORE,
	[1] = DATA_SOURCE_PEER_CORE,
	[2] = DATA_SOURCE_SYSTEM_CACHE,
	[3] = DATA_SOURCE_SYSTEM_CACHE,
	[4] = DATA_SOURCE_PEER_CLUSTER,
	[5] = DATA_SOURCE_PEER_CLUSTER,
	[6] = DATA_SOURCE_REMOTE,
	[7] = DATA_SOURCE_REMOTE,
	[8] = DATA_SOURCE_DRAM,
	[9] = DATA_SOURCE_REMOTE,
	[16] = DATA_SOURCE_L2,
	[17] = DATA_SOURCE_L2,
	[18] = DATA_SOURCE_L1D,
} };

static const struct core {
	uint16_t implementer, part;
	const char *name;
	const struct source_codes *codes;
} cores[] = {
	{ ARM, NEOVERSE_N1, "Neoverse-N1", &arm_codes },
	{ ARM, 0xd49, "Neoverse-N2", &arm_codes },
	{ ARM, 0xd40, "Neoverse-V1", &arm_codes },
	{ ARM, 0xd4f, "Neoverse-V2", &arm_codes },
	{ ARM, 0xd84, "Neoverse-V3", &arm_codes },
	{ ARM, 0xd4b, "Cortex-A78C", &arm_codes },
	{ ARM, 0xd4d, "Cortex-A715", &arm_codes },
	{ ARM, 0xd81, "Cortex-A720", &arm_codes },
	{ ARM, 0xd89, "Cortex-A720AE", &arm_codes },
	{ ARM, 0xd87, "Cortex-A725", &arm_codes },
	{ ARM, 0xd44, "Cortex-X1", &arm_codes },
	{ ARM, 0xd4c, "Cortex-X1C", &arm_codes },
	{ ARM, 0xd4e, "Cortex-X3", &arm_codes },
	{ ARM, 0xd82, "Cortex-X4", &arm_codes },
	{ ARM, 0xd85, "Cortex-X925", &arm_codes },
	{ 0x4e, 0x010, "NVIDIA Olympus", &arm_codes },
	{ 0xc0, 0xac3, "AmpereOne", &no_codes },
	{ 0xc0, 0xac4, "AmpereOne-A", &ampere_codes },
	{ 0x48, 0xd06, "HiSilicon HIP12", &hisilicon_codes },
};

static const struct core *find_core(uint64_t midr)
{
	for (size_t i = 0; i < ARRAY_SIZE(cores); i++)
		if (cores[i].implementer == (midr >> 24 & 0xff) &&
		    cores[i].part == (midr >> 4 & 0xfff))
			return &cores[i];
	return NULL;
}

const char *core_name(uint64_t midr)
{
	const struct core *core = find_core(midr);

	return core ? core->name : NULL;
}

const struct source_codes *core_source_codes(uint64_t midr)
{
	const struct core *core = find_core(midr);

	return core ? core->codes : &no_codes;
}

const char *data_source_name(enum data_source source)
{
	static const char *const names[DATA_SOURCE_COUNT] = {
		NULL,		"l1d",		"l2",	  "peer_core", "local_cluster",
		"system_cache", "peer_cluster", "remote", "dram",
	};

	return names[source];
}

const char *core_spe_caveat(uint64_t midr)
{
	const struct core *core = find_core(midr);
	uint64_t revision = (midr >> 20 & 0xf) << 4 | (midr & 0xf);

	/* 0 is how tools write a MIDR with its revision left out. */
	if (core && core->implementer == ARM && core->part == NEOVERSE_N1 && revision &&
	    revision < 0x41)
		return "Neoverse-N1 before r4p1 samples the targets of branches too often "
		       "(erratum 1694299)";
	return NULL;
}
