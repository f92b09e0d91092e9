#include "export/perf_export.h"

static int survey_sample(void *context, const struct sample *sample)
{
	struct perf_export *export = context;
	int32_t pid = sample->task.process ? sample->task.process->pid : sample->pid;

	export->samples++;
	/* Trace goes out in whole chunks, and any past state of things may explain it. */
	if (sample->time || sample->trace)
		export->earliest = sample->trace ? 0 : MIN_OF(export->earliest, sample->time);
	if (sample->trace &&
	    !map_insert(&export->chunks,
			KEY(sample->chunk - export->job->capture->chunks.items, 0)))
		return -ENOMEM;
	export->last_cpu = MAX_OF(export->last_cpu, sample->cpu);
	export->needs_schedules |= sample->attribution == BY_SWITCH;
	export->has_physical_addresses |= sample->spe && spe_has(sample->spe, SPE_PHYSICAL_ADDRESS);
	if (!map_insert(&export->tids, KEY(sample->tid, 0)) ||
	    !map_insert(&export->tids, KEY(pid, 0)) ||
	    !map_insert(&export->events, KEY(sample->event, 0)))
		return -ENOMEM;
	return 0;
}

static int refuse_empty(const struct export_job *job)
{
	const char *reason = "the capture holds no whole record";

	if (!filter_is_empty(&job->query->filter))
		reason = "no record matches the filter";
	return FAIL(job->error, -ENODATA, "there is nothing to export: %s", reason);
}

static struct capture_host describe_host(const struct perf_export *export)
{
	const struct capture *capture = export->job->capture;
	struct capture_host host = capture->host;

	/* perf 6.1 takes one MIDR for all CPUs, so give it that of one which has records. */
	host.midr = capture_midr(capture, export->last_cpu);
	host.cpu_count = MAX_OF(host.cpu_count, (uint32_t)(export->last_cpu + 1));
	if (source_is_trace(capture->source) && !host.architecture[0])
		TEXT_COPY(host.architecture, "aarch64");
	return host;
}

int perf_export_prepare(struct perf_export *export, const struct export_job *job)
{
	const struct clock_change same_clock = { .numerator = 1, .denominator = 1 };

	*export = (struct perf_export){ .job = job, .earliest = TIME_NEVER, .last_cpu = CPU_ANY };
	TRY(export_visit(job, (struct export_pass){ survey_sample, export, false }));
	if (export->samples == 0)
		return refuse_empty(job);
	export->file = (struct perf_file){
		.fd = job->fd,
		.timeline = &export->timeline,
		.host = describe_host(export),
		.clock = job->capture->clock,
		/* Then perf, too, explains the samples by the latest state of things. */
		.timeless = export->earliest == TIME_NEVER,
		.one_numa_node = true,
	};
	return timeline_extract(job->capture->timeline, &export->tids, export->earliest,
				export->needs_schedules, &same_clock, &export->timeline);
}

bool perf_export_has_event(const struct perf_export *export, size_t event)
{
	return map_find(&export->events, KEY(event, 0));
}

int perf_export_status(const struct perf_export *export)
{
	return export_check_write(export->job, export->file.failure);
}

int perf_export_finish(struct perf_export *export)
{
	return export_check_write(export->job, perf_file_finish(&export->file));
}

void perf_export_clear(struct perf_export *export)
{
	perf_file_clear(&export->file);
	timeline_clear(&export->timeline);
	map_clear(&export->tids);
	map_clear(&export->events);
	map_clear(&export->chunks);
}
