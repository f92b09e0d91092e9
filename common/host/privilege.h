/* What the kernel's perf rules allow this process. */
#pragma once

#include "base/basics.h"

struct privilege {
	bool has_perf_events;
	int64_t paranoid;
	bool user_namespace;		   /* where capabilities count for nothing with perf */
	bool sys_admin, perfmon, ipc_lock; /* those that count; sys_admin implies perfmon */
	uint64_t lockable_bytes;	   /* for all rings together; UINT64_MAX for no limit */
};

struct privilege privilege_read(const char *root);
