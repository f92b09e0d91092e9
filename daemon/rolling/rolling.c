#include "rolling/rolling.h"

#include "base/clock.h"
#include "rolling/budget.h"
#include "rolling/window.h"
#include "runtime/log.h"

/* Trace that waits for the decoder. One turn is always let through, however large its ring. */
#define MAX_WAITING_BYTES (128 * MIB)

struct publication {
	uint64_t serial;
	char name[RECORDING_NAME_SIZE];
	char *texts[2]; /* without addresses, and with */
	uint64_t time;
};

struct rolling {
	struct tracker *tracker;
	struct live_names *names;
	struct mailbox *mailbox;
	VEC(struct rolling_window) windows; /* the thread's own */

	struct message catch_up;
	atomic_bool catch_up_posted;
	_Atomic uint64_t waiting_bytes;

	pthread_mutex_t lock; /* for what follows */
	struct budget budget;
	uint64_t interval;
	VEC(struct publication) publications;
};

void rolling_set_budget(struct rolling *rolling, double cpus, uint64_t interval)
{
	HOLD(&rolling->lock);

	rolling->budget.cpus = cpus;
	rolling->interval = interval;
}

/* The CPU time that may be spent now. However large the budget, there is one thread to spend it. */
static uint64_t available(struct rolling *rolling)
{
	HOLD(&rolling->lock);
	uint64_t span = MAX_OF(rolling->interval, NS_PER_SECOND);

	if (!budget_allows(&rolling->budget, monotonic_now(), span))
		return 0;
	return MIN_OF((uint64_t)rolling->budget.balance + 1, rolling->interval / 2);
}

static void charge_since(struct rolling *rolling, uint64_t start)
{
	HOLD(&rolling->lock);

	budget_charge(&rolling->budget, clock_now(CLOCK_THREAD_CPUTIME_ID) - start);
}

static struct rolling_window *window_of(struct rolling *rolling, uint64_t serial)
{
	VEC_FOREACH (window, &rolling->windows)
		if (window->serial == serial)
			return window;
	return VEC_PUSH(&rolling->windows, (struct rolling_window){ .serial = serial }) < 0
		       ? NULL
		       : VEC_LAST(&rolling->windows);
}

static void fold(struct rolling *rolling, struct rolling_window *window, struct turn *turn)
{
	if (turn->capture && !available(rolling)) {
		turn->undecoded.skipped += capture_trace_size(turn->capture);
		capture_free(MOVE(turn->capture));
	}
	if (!turn->capture) {
		window_add_turn(window, turn, NULL);
		return;
	}

	/* The names come first: a snapshot may hold them for long, and others need the timeline. */
	struct symbolizer *code =
		turn->source == SOURCE_ETM ? live_names_acquire(rolling->names) : NULL;

	turn->capture->timeline = tracker_acquire(rolling->tracker);

	uint64_t start = clock_now(CLOCK_THREAD_CPUTIME_ID);

	window_add_turn(window, turn, code);
	charge_since(rolling, start);
	tracker_release(rolling->tracker);
	if (code)
		live_names_release(rolling->names);
}

static void run_turn(struct message *message)
{
	AUTO(free) struct turn *turn = CONTAINER_OF(message, struct turn, message);
	struct rolling *rolling = turn->receiver;
	struct rolling_window *window = window_of(rolling, turn->serial);

	rolling->waiting_bytes -= turn->capture ? capture_trace_size(turn->capture) : 0;
	if (window)
		fold(rolling, window, turn);
	capture_free(turn->capture);
}

static void publication_clear(struct publication *publication)
{
	free(publication->texts[0]);
	free(publication->texts[1]);
}

/* Takes over the new publication, if there is one. */
static void replace_publication(struct rolling *rolling, uint64_t serial,
				struct publication *publication)
{
	HOLD(&rolling->lock);

	for (size_t i = 0; i < rolling->publications.count; i++) {
		if (rolling->publications.items[i].serial == serial) {
			publication_clear(&rolling->publications.items[i]);
			VEC_REMOVE(&rolling->publications, i, 1);
		}
	}
	if (publication && VEC_PUSH(&rolling->publications, *publication) == 0)
		*publication = (struct publication){ 0 };
}

/* A process may be moved to another cgroup at any time, and no record says so. */
static void refresh_cgroups(struct rolling *rolling, const struct profile *profile)
{
	SCOPED(map_clear) struct map done = { 0 };

	tracker_acquire(rolling->tracker);
	tracker_refresh_kernel(rolling->tracker);
	for (size_t i = 0; profile && i < profile->owners.count; i++) {
		int32_t pid = profile->owners.items[i].pid;
		struct map_slot *slot = map_insert(&done, KEY(pid, 0));

		if (slot && !slot->number++)
			tracker_refresh_cgroup(rolling->tracker, pid);
	}
	tracker_release(rolling->tracker);
}

static int publish(struct rolling *rolling, struct rolling_window *window,
		   const struct interval_end *end)
{
	AUTO(json_decref) json_t *summary = NULL;

	/* Intervals that ended during the last summary get none, or the queue would only grow. */
	if (end->description->clock.monotonic < window->published_at)
		return window_end_interval(window, end);
	refresh_cgroups(rolling, window->current.profile);
	TRY(window_end_interval(window, end));
	end->description->losses.lost_sideband =
		tracker_lost_since(rolling->tracker, window_span(window).from);

	int r = window_summary(window, end, live_names_acquire(rolling->names), &summary);

	live_names_release(rolling->names);
	TRY(r);

	AUTO(json_decref) json_t *for_readers = summary_without_addresses(summary);
	SCOPED(publication_clear)
	struct publication publication = {
		.serial = window->serial,
		.texts = { json_dumps(for_readers, JSON_OUTPUT_FLAGS | JSON_COMPACT),
			   json_dumps(summary, JSON_OUTPUT_FLAGS | JSON_COMPACT) },
		.time = end->description->clock.monotonic,
	};

	if (!publication.texts[0] || !publication.texts[1])
		return -ENOMEM;
	TEXT_COPY(publication.name, end->label.name);
	window->published_at = monotonic_now();
	replace_publication(rolling, window->serial, &publication);
	return 0;
}

static void run_interval_end(struct message *message)
{
	AUTO(free) struct interval_end *end = CONTAINER_OF(message, struct interval_end, message);
	AUTO(capture_free) __attribute__((unused)) struct capture *description = end->description;
	struct rolling *rolling = end->receiver;
	struct rolling_window *window = window_of(rolling, end->label.serial);

	if (window && end->last) {
		replace_publication(rolling, window->serial, NULL);
		window_clear(window);
		VEC_REMOVE(&rolling->windows, (size_t)(window - rolling->windows.items), 1);
		return;
	}

	int r = window ? publish(rolling, window, end) : -ENOMEM;

	if (r < 0)
		log_write(LOG_ERR, EVENT("summary_failed", .recording = end->label.name),
			  "recording %s: cannot make the rolling summary: %s", end->label.name,
			  strerror(-r));
}

static void run_catch_up(struct message *message)
{
	struct rolling *rolling = CONTAINER_OF(message, struct rolling, catch_up);

	rolling->catch_up_posted = false;
	tracker_acquire(rolling->tracker);
	tracker_release(rolling->tracker);
}

static uint64_t allowance(void *context, uint64_t bytes)
{
	struct rolling *rolling = context;
	uint64_t waiting = rolling->waiting_bytes;

	return waiting == 0 || waiting + bytes <= MAX_WAITING_BYTES ? available(rolling) : 0;
}

static void post_turn(void *context, struct turn *turn)
{
	struct rolling *rolling = context;

	turn->receiver = rolling;
	rolling->waiting_bytes += turn->capture ? capture_trace_size(turn->capture) : 0;
	mailbox_post(rolling->mailbox, &turn->message, run_turn);
}

static void post_interval_end(void *context, struct interval_end *end)
{
	struct rolling *rolling = context;

	end->receiver = rolling;
	mailbox_post(rolling->mailbox, &end->message, run_interval_end);
}

static void post_catch_up(void *context)
{
	struct rolling *rolling = context;

	if (!atomic_exchange(&rolling->catch_up_posted, true))
		mailbox_post(rolling->mailbox, &rolling->catch_up, run_catch_up);
}

struct recorder_outputs rolling_inputs(struct rolling *rolling)
{
	return (struct recorder_outputs){ rolling, allowance, post_turn, post_interval_end,
					  post_catch_up };
}

int rolling_read(struct rolling *rolling, const char *recording, bool with_addresses,
		 int (*use)(void *context, const struct published_summary *summary), void *context)
{
	HOLD(&rolling->lock);

	VEC_FOREACH (publication, &rolling->publications) {
		const char *text = publication->texts[with_addresses];

		if (text_equal(publication->name, recording))
			return use(context, &(struct published_summary){ text, strlen(text) - 1,
									 publication->time });
	}
	return -ENOENT;
}

DEFINE_AUTO(struct rolling *, rolling_free)

int rolling_start(struct tracker *tracker, struct live_names *names, struct rolling **ret)
{
	AUTO(rolling_free) struct rolling *rolling = malloc(sizeof(*rolling));

	if (!rolling)
		return -ENOMEM;
	*rolling = (struct rolling){ .tracker = tracker,
				     .names = names,
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	TRY(mailbox_on_threads("rolling", 1, &rolling->mailbox));
	*ret = MOVE(rolling);
	return 0;
}

void rolling_free(struct rolling *rolling)
{
	if (!rolling)
		return;
	mailbox_free(rolling->mailbox);
	VEC_FOREACH (window, &rolling->windows)
		window_clear(window);
	VEC_FOREACH (publication, &rolling->publications)
		publication_clear(publication);
	free(rolling->windows.items);
	free(rolling->publications.items);
	free(rolling);
}
