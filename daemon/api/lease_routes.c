#include <inttypes.h>

#include "api/routes.h"
#include "base/units.h"
#include "service/leases.h"

/* The names of those that are released, or else the state of each. */
static json_t *recordings_to_json(struct service *service, bool released_names)
{
	AUTO(json_decref) json_t *status = recorder_status(service->recorder);
	AUTO(json_decref) json_t *list = json_array();
	const json_t *recording;
	size_t index;

	json_array_foreach (json_object_get(status, "recordings"), index, recording) {
		json_t *name = json_object_get(recording, "name");

		if (released_names && !text_equal(json_get_text(recording, "state"), "released"))
			continue;
		if (json_append(list,
				released_names
					? json_incref(name)
					: json_pack("{sO sO sO}", "name", name, "state",
						    json_object_get(recording, "state"), "reason",
						    json_object_get(recording, "reason"))) < 0)
			return NULL;
	}
	return MOVE(list);
}

static void on_released(void *context)
{
	struct call *call = context;
	AUTO(json_decref) json_t *leases = leases_to_json(call->service->leases);
	AUTO(json_decref)
	json_t *body = json_pack("{ss sO? so}", "lease", call->subject, "until",
				 json_object_get(leases, "until"), "recordings",
				 recordings_to_json(call->service, true));

	call_reply_json(call, STATUS_OK, body);
}

static int release(struct call *call, struct error *error)
{
	struct leases *leases = call->service->leases;
	const char *span = call_parameter(call, "for");
	const char *until = call_parameter(call, "until");
	uint64_t duration = 0;
	uint64_t number;

	if (span)
		TRY(parse_duration(span, &duration, error));
	if (until ? !text_equal(until, "exit") : !duration)
		return FAIL(error, -EINVAL,
			    "a lease needs an end; give for=10m, until=exit or both");
	if (until && !call->peer.pid)
		return FAIL(error, -EINVAL,
			    "the daemon cannot see your process; give a time instead");
	TRY(leases_add(leases, duration, until ? call->peer.pid : 0, &number, error));
	snprintf(call->subject, sizeof(call->subject), "%" PRIu64, number);

	int r = leases_settle(leases, on_released, call);

	if (r < 0)
		leases_end(leases, number);
	return r;
}

static void on_resumed(void *context)
{
	struct call *call = context;
	AUTO(json_decref) json_t *leases = leases_to_json(call->service->leases);
	AUTO(json_decref)
	json_t *body = json_pack("{sb so}", "released", !json_is_null(leases), "recordings",
				 recordings_to_json(call->service, false));

	call_reply_json(call, STATUS_OK, body);
}

static int resume(struct call *call, struct error *error)
{
	const char *lease = call_parameter(call, "lease");
	uint64_t number = 0;

	if (lease)
		TRY(parse_number_in(lease, 1, UINT64_MAX, &number, error));
	leases_end(call->service->leases, number);
	return leases_settle(call->service->leases, on_resumed, call);
}

static void answer_later(struct call *call, int (*begin)(struct call *call, struct error *error))
{
	struct error error = { 0 };
	int r = begin(call, &error);

	if (r < 0)
		call_fail(call, r, &error);
	else
		call_defer(call);
}

void route_release(struct call *call)
{
	answer_later(call, release);
}

void route_resume(struct call *call)
{
	answer_later(call, resume);
}
