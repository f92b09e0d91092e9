#include "record/clock_probe.h"

#include <sys/prctl.h>

#include "base/clock.h"

#define ATTEMPTS 4
#define PAIR_SPACING (30 * NS_PER_SECOND)

static const struct perf_event_attr probe_attr = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_DUMMY,
	.sample_type = PERF_SAMPLE_TIME,
	.sample_id_all = 1,
	.comm = 1,
	.exclude_kernel = 1,
};

int clock_probe_open(struct clock_probe *probe, enum host_step *step)
{
	struct event_request request = {
		.attr.perf = probe_attr, .cpu = CPU_ANY, .cgroup_fd = -1, .data_size = page_size()
	};

	*probe = (struct clock_probe){ 0 };
	TRY(event_open(&probe->event, &request, step));
	TRY(event_enable(&probe->event));
	clock_probe_read(probe);
	probe->earlier = probe->next_earlier = probe->latest;
	return 0;
}

static void note_stamp(void *context, struct perf_record record)
{
	if (record.type == PERF_RECORD_COMM)
		*(uint64_t *)context = perf_record_sample_id(&record, &probe_attr).time;
}

void clock_probe_read(struct clock_probe *probe)
{
	uint64_t tightest = UINT64_MAX;
	char name[COMM_SIZE] = "";

	prctl(PR_GET_NAME, name);
	for (int i = 0; i < ATTEMPTS; i++) {
		uint64_t stamp = 0;
		uint64_t before = monotonic_now();

		/* Giving the thread the name that it has makes a COMM record. */
		prctl(PR_SET_NAME, name);

		uint64_t after = monotonic_now();
		uint64_t realtime = clock_now(CLOCK_REALTIME);
		uint64_t spread = monotonic_now() - before;
		uint64_t middle = before + (after - before) / 2;

		event_drain(&probe->event, note_stamp, &stamp);
		if (stamp && spread < tightest) {
			tightest = spread;
			probe->latest =
				(struct clock_pair){ stamp, middle, realtime - (after - middle) };
		}
	}
	if (probe->latest.monotonic - probe->next_earlier.monotonic > PAIR_SPACING) {
		probe->earlier = probe->next_earlier;
		probe->next_earlier = probe->latest;
	}
}

void clock_probe_close(struct clock_probe *probe)
{
	event_close(&probe->event);
}
