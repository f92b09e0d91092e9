#include <event2/buffer.h>

#include "api/routes.h"
#include "base/clock.h"
#include "service/leases.h"

static bool is_healthy(const struct service *service, const json_t *recordings)
{
	bool healthy = recorder_is_responsive(service->recorder);
	const json_t *recording;
	size_t index;

	json_array_foreach (recordings, index, recording) {
		const char *state = json_get_text(recording, "state");

		healthy &= text_equal(state, "recording") || text_equal(state, "released");
	}
	return healthy;
}

void route_status(struct call *call)
{
	struct service *service = call->service;
	AUTO(json_decref) json_t *recorder = recorder_status(service->recorder);
	json_t *recordings = json_object_get(recorder, "recordings");
	struct tracker_counts sideband = tracker_counts(service->tracker);
	AUTO(json_decref)
	json_t *status =
		json_pack("{si ss si so so sb s{so so so} s{sO so} s{so so} so so sO}", "schema",
			  SUMMARY_SCHEMA, "version", ARMTRACE_VERSION, "pid", getpid(), "started",
			  json_time(service->started_realtime), "uptime_seconds",
			  json_seconds(monotonic_now() - service->started), "healthy",
			  is_healthy(service, recordings), "config", "path",
			  json_text(service->options.config_path), "loaded",
			  json_time(service->reload.loaded), "error",
			  json_text_or_null(service->reload.error.message), "rings", "size_bytes",
			  json_object_get(recorder, "ring_bytes"), "limit_bytes",
			  json_count(service->config->ring_limit), "sideband", "lost_records",
			  json_count(sideband.lost_records), "rescans",
			  json_count(sideband.rescans), "store", store_status(service->store),
			  "release", leases_to_json(service->leases), "recordings", recordings);

	call_reply_json(call, STATUS_OK, status);
}

static int write_summary(void *output, const struct published_summary *summary)
{
	return evbuffer_add(output, summary->text, summary->size) < 0 ||
			       evbuffer_add_printf(output, ",\"age_seconds\":%.3f}\n",
						   seconds_of(monotonic_now() - summary->time)) < 0
		       ? -ENOMEM
		       : 0;
}

void route_summary(struct call *call)
{
	const char *recording = call_recording(call);

	if (!recording)
		return;

	int r = rolling_read(call->service->rolling, recording, call->peer.right == RIGHT_ADMIN,
			     write_summary, evhttp_request_get_output_buffer(call->request));

	if (r == 0)
		call_reply(call, STATUS_OK, "application/json");
	else if (r == -ENOENT)
		call_refuse(call, STATUS_UNAVAILABLE, "not_ready",
			    &(struct error){ "the recording has only just begun", "ask again" });
	else
		call_fail(call, r, &(struct error){ 0 });
}

/* A snapshot outlives its recording, so any name may be asked for. */
void route_list_snapshots(struct call *call)
{
	AUTO(json_decref)
	json_t *body =
		json_pack("{so}", "snapshots",
			  store_list(call->service->store, call_parameter(call, "recording")));

	call_reply_json(call, STATUS_OK, body);
}
