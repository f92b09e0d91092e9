/* Records as they were recorded, in a perf.data. */
#include "export/perf_etm.h"
#include "export/perf_export.h"
#include "export/perf_spe.h"

static int put_sample(void *context, const struct sample *sample)
{
	struct perf_export *export = context;

	perf_file_put(&export->file, sample->raw, sample->raw_size);
	return perf_export_status(export);
}

static int refuse_tracepoint(const struct capture_event *event, struct error *error)
{
	error_hint(error, "--format perf-samples keeps their times, threads and call chains");
	return FAIL(error, -EOPNOTSUPP,
		    "perf cannot read samples of the tracepoint '%s' without its format, which "
		    "armtrace does not keep",
		    event->name);
}

static int put_samples(struct perf_export *export)
{
	const struct capture *capture = export->job->capture;

	for (size_t i = 0; i < capture->events.count; i++) {
		const struct capture_event *event = &capture->events.items[i];

		if (!perf_export_has_event(export, i))
			continue;
		if (event->attr.perf.type == PERF_TYPE_TRACEPOINT)
			return refuse_tracepoint(event, export->job->error);
		TRY(perf_file_add_event(&export->file, event, &capture->event_ids, i));
	}
	perf_file_begin(&export->file);
	perf_file_put_timeline(&export->file);
	return export_visit(export->job, (struct export_pass){ put_sample, export, false });
}

int export_perf(const struct export_job *job)
{
	static int (*const writers[SOURCE_COUNT])(struct perf_export * export) = {
		[SOURCE_SPE] = perf_export_put_spe,
		[SOURCE_SAMPLE] = put_samples,
		[SOURCE_ETM] = perf_export_put_etm,
		[SOURCE_BRANCH] = put_samples,
	};
	SCOPED(perf_export_clear) struct perf_export export = { 0 };

	TRY(perf_export_prepare(&export, job));
	TRY(writers[job->capture->source](&export));
	return perf_export_finish(&export);
}
