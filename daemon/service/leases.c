#include "service/leases.h"

#include <sys/syscall.h>

#include "base/clock.h"
#include "runtime/log.h"

#define MAX_LEASES 64

struct lease {
	struct leases *owner;
	uint64_t number;
	uint64_t until; /* realtime; 0 if only an exit ends it */
	int holder_fd;
	struct event *end;
};

struct leases {
	struct service *service;
	VEC(struct lease *) list;
	uint64_t last_number;
	bool released;
};

static void lease_free(struct lease *lease)
{
	event_drop(&lease->end);
	fd_close(&lease->holder_fd);
	free(lease);
}

DEFINE_AUTO(struct lease *, lease_free)

int leases_new(struct service *service, struct leases **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return -ENOMEM;
	(*ret)->service = service;
	return 0;
}

void leases_free(struct leases *leases)
{
	if (!leases)
		return;
	leases_end(leases, 0);
	free(leases->list.items);
	free(leases);
}

void leases_end(struct leases *leases, uint64_t number)
{
	for (size_t i = leases->list.count; i-- > 0;) {
		if (number == 0 || leases->list.items[i]->number == number) {
			lease_free(leases->list.items[i]);
			VEC_REMOVE(&leases->list, i, 1);
		}
	}
}

static void expire(struct lease *lease)
{
	struct leases *leases = lease->owner;

	leases_end(leases, lease->number);
	if (!leases->service->stopping)
		leases_settle(leases, NULL, NULL);
}

DEFINE_CALLBACK(expire)

int leases_add(struct leases *leases, uint64_t duration, pid_t holder, uint64_t *number,
	       struct error *error)
{
	if (leases->list.count >= MAX_LEASES)
		return FAIL(error, -EBUSY,
			    "there are %d leases already; 'armtrace-ctl resume' ends them",
			    MAX_LEASES);
	TRY(VEC_RESERVE(&leases->list, 1));

	AUTO(lease_free) struct lease *lease = malloc(sizeof(*lease));
	struct timeval timeout = timeval_of(duration);

	if (!lease)
		return -ENOMEM;
	*lease = (struct lease){ .owner = leases,
				 .number = ++leases->last_number,
				 .until = duration ? clock_now(CLOCK_REALTIME) + duration : 0,
				 .holder_fd =
					 holder ? (int)syscall(SYS_pidfd_open, holder, 0) : -1 };
	if (holder && lease->holder_fd < 0)
		return FAIL_SYSTEM(error, negative_errno(), "cannot watch process %d", holder);
	lease->end = event_new(leases->service->base, lease->holder_fd, holder ? EV_READ : 0,
			       expire_callback, lease);
	if (!lease->end || event_add(lease->end, duration ? &timeout : NULL) < 0)
		return -ENOMEM;
	*number = lease->number;
	leases->list.items[leases->list.count++] = MOVE(lease);
	return 0;
}

struct settling {
	struct order order;
	struct service *service;
	void (*done)(void *context);
	void *context;
};

static void on_settled(struct message *message)
{
	AUTO(free)
	struct settling *settling = CONTAINER_OF(message, struct settling, order.message);

	if (settling->done)
		settling->done(settling->context);
	service_job_ends(settling->service);
}

int leases_settle(struct leases *leases, void (*done)(void *context), void *context)
{
	struct service *service = leases->service;
	struct settling *settling = malloc(sizeof(*settling));
	bool released = leases->list.count;

	if (!settling)
		return -ENOMEM;
	if (released != leases->released)
		log_write(LOG_NOTICE, EVENT(released ? "released" : "resumed"),
			  released ? "lending the PMUs out" : "taking the PMUs back");
	leases->released = released;
	*settling = (struct settling){ .order = { .kind = released ? ORDER_RELEASE : ORDER_RESUME,
						  .reply_to = service->inbox,
						  .done = on_settled },
				       .service = service,
				       .done = done,
				       .context = context };
	service_job_begins(service);
	recorder_order(service->recorder, &settling->order);
	return 0;
}

json_t *leases_to_json(const struct leases *leases)
{
	uint64_t until = 0;
	bool open_ended = false;

	if (!leases->list.count)
		return json_null();
	VEC_FOREACH (lease, &leases->list) {
		until = MAX_OF(until, (*lease)->until);
		open_ended |= !(*lease)->until;
	}
	return json_pack("{so so}", "leases", json_count(leases->list.count), "until",
			 json_time(open_ended ? 0 : until));
}
