#include "rolling/window.h"

#include "base/clock.h"

/* About 3 MiB for an interval. */
#define MAX_SITES 65536

/* Shorter intervals are joined, so that a window holds about this many. */
#define MAX_PARTS 8

static void undecoded_add(struct undecoded_bytes *sum, const struct undecoded_bytes *more)
{
	sum->overwritten += more->overwritten;
	sum->pre_boundary += more->pre_boundary;
	sum->skipped += more->skipped;
}

static void add_figures(struct interval_data *sum, const struct interval_data *more)
{
	sum->advance += more->advance;
	undecoded_add(&sum->undecoded, &more->undecoded);
	sum->collisions += more->collisions;
	sum->truncations += more->truncations;
	sum->recorded += more->recorded;
	sum->possible += more->possible;
}

static int join(struct interval_data *sum, const struct interval_data *later)
{
	add_figures(sum, later);
	sum->span.until = later->span.until;
	if (!sum->profile)
		sum->profile = profile_new(MAX_SITES);
	if (!sum->profile)
		return -ENOMEM;
	return later->profile ? profile_merge(sum->profile, later->profile) : 0;
}

static uint64_t length_of(const struct interval_data *interval)
{
	return interval->span.until - interval->span.from;
}

static void forget(struct rolling_window *window, size_t count)
{
	for (size_t i = 0; i < count; i++)
		profile_free(window->past.items[i].profile);
	VEC_REMOVE(&window->past, 0, count);
}

static void add_to_counters(struct rolling_window *window)
{
	const struct interval_data *interval = &window->current;

	window->position += interval->advance;
	undecoded_add(&window->undecoded, &interval->undecoded);
	if (!interval->profile)
		return;

	struct counts totals = profile_totals(interval->profile);

	counts_merge(&window->totals[window->source], &totals);
	byte_account_add(&window->bytes, &interval->profile->bytes);
}

/* When `auto` changes its source, the window starts afresh. Each source has its own totals. */
static void follow_source(struct rolling_window *window, enum source source)
{
	if (window->source == source)
		return;
	add_to_counters(window);
	forget(window, window->past.count);
	profile_free(window->current.profile);
	window->current =
		(struct interval_data){ .span.from = window->counting_since ? monotonic_now() : 0 };
	window->source = source;
}

static uint64_t bytes_read(const struct profile *profile)
{
	return profile->bytes.decoded + profile->bytes.padding + profile->bytes.damaged;
}

void window_add_turn(struct rolling_window *window, const struct turn *turn,
		     struct symbolizer *code)
{
	struct interval_data *interval = &window->current;

	follow_source(window, turn->source);
	add_figures(interval, &(struct interval_data){ .advance = turn->advance,
						       .undecoded = turn->undecoded,
						       .collisions = turn->collisions,
						       .truncations = turn->truncations });
	if (!turn->capture)
		return;
	if (!interval->profile)
		interval->profile = profile_new(MAX_SITES);

	uint64_t unread = capture_trace_size(turn->capture);

	/* If memory runs out half way, the rest counts as skipped. */
	if (interval->profile) {
		unread += bytes_read(interval->profile);
		profile_add_capture(interval->profile, turn->capture, code, NULL, NULL);
		unread -= bytes_read(interval->profile);
	}
	interval->undecoded.skipped += unread;
}

int window_end_interval(struct rolling_window *window, const struct interval_end *end)
{
	const struct clock_pair *now = &end->description->clock;
	struct interval_data *interval = &window->current;
	size_t old = 0;
	int r;

	follow_source(window, end->description->source);
	if (!window->counting_since)
		window->counting_since = now->realtime;
	if (!interval->span.from || interval->span.from > now->monotonic)
		interval->span.from = now->monotonic;
	interval->span.until = now->monotonic;
	interval->recorded = end->recorded;
	interval->possible = end->possible;
	add_to_counters(window);
	if (window->past.count && length_of(VEC_LAST(&window->past)) < end->window / MAX_PARTS)
		r = join(VEC_LAST(&window->past), interval);
	else if ((r = VEC_PUSH(&window->past, *interval)) == 0)
		interval->profile = NULL;
	profile_free(interval->profile);
	*interval = (struct interval_data){ .span.from = now->monotonic };

	/* A part stays while most of it lies within the window. */
	while (old + 1 < window->past.count &&
	       window->past.items[old].span.from / 2 + window->past.items[old].span.until / 2 <
		       time_before(now->monotonic, end->window))
		old++;
	forget(window, old);
	return r;
}

struct interval window_span(const struct rolling_window *window)
{
	if (!window->past.count)
		return (struct interval){ 0 };
	return (struct interval){ window->past.items[0].span.from,
				  VEC_LAST(&window->past)->span.until };
}

static json_t *coverage_to_json(const struct interval_data *whole)
{
	const struct undecoded_bytes *undecoded = &whole->undecoded;
	uint64_t missed = undecoded->overwritten + undecoded->pre_boundary + undecoded->skipped;
	double decoded = whole->advance ? 1 - (double)missed / (double)whole->advance : 1;

	return json_pack("{so so so so so}", "share",
			 json_share((uint64_t)((double)whole->recorded * decoded), whole->possible),
			 "recorded_share", json_share(whole->recorded, whole->possible),
			 "decoded_share", json_share(whole->advance - missed, whole->advance),
			 "skipped_bytes", json_count(undecoded->skipped), "overwritten_bytes",
			 json_count(undecoded->overwritten + undecoded->pre_boundary));
}

static json_t *counters_to_json(const struct rolling_window *window)
{
	AUTO(json_decref)
	json_t *counters = json_pack("{so}", "since", json_time(window->counting_since));
	struct counts totals = window->totals[window->source];

	if (counts_to_json(&totals, &totals, window->source, counters) < 0 ||
	    json_put(counters, "bytes",
		     json_pack("{so so so so so so so}", "position", json_count(window->position),
			       "decoded", json_count(window->bytes.decoded), "padding",
			       json_count(window->bytes.padding), "damaged",
			       json_count(window->bytes.damaged), "overwritten",
			       json_count(window->undecoded.overwritten), "pre_boundary",
			       json_count(window->undecoded.pre_boundary), "skipped",
			       json_count(window->undecoded.skipped))) < 0)
		return NULL;
	return MOVE(counters);
}

static const char *empty_reason(const struct interval_data *whole, const struct interval_end *end)
{
	if (end->label.idle_reason[0])
		return end->label.idle_reason;
	if (whole->undecoded.skipped)
		return "all data was skipped to stay within cpu-budget";
	return length_of(whole) ? NULL : "the first interval has not ended yet";
}

static void interval_clear(struct interval_data *interval)
{
	profile_free(interval->profile);
}

int window_summary(const struct rolling_window *window, const struct interval_end *end,
		   struct symbolizer *symbolizer, json_t **ret)
{
	SCOPED(interval_clear) struct interval_data whole = { .span = window_span(window) };
	struct capture *description = end->description;
	AUTO(json_decref) json_t *summary = NULL;

	VEC_FOREACH (interval, &window->past)
		TRY(join(&whole, interval));
	if (!whole.profile)
		return -ENODATA;
	VEC_FOREACH (cpu, &description->cpus)
		cpu->covered = whole.span;
	description->losses.overwritten_bytes = whole.undecoded.overwritten;
	description->losses.collisions = whole.collisions;
	description->losses.truncations = whole.truncations;
	if (description->source == SOURCE_ETM)
		TRY(text_list_add(&description->warnings,
				  "this is only a slice: the newest trace of each interval, as "
				  "much as cpu-budget pays for"));
	TRY(summary_of_profile(whole.profile, description, symbolizer, &QUERY_DEFAULTS, &summary,
			       NULL));
	if (!whole.profile->table.sites.count && empty_reason(&whole, end))
		TRY(json_put(summary, "empty_reason", json_text(empty_reason(&whole, end))));
	TRY(json_put(summary, "recording", json_text(end->label.name)));
	TRY(json_put(summary, "source_reason", json_text_or_null(end->label.source_reason)));
	TRY(json_put(summary, "time", json_time(description->clock.realtime)));
	TRY(json_put(summary, "coverage", coverage_to_json(&whole)));
	TRY(json_put(summary, "counters", counters_to_json(window)));
	*ret = MOVE(summary);
	return 0;
}

void window_clear(struct rolling_window *window)
{
	forget(window, window->past.count);
	free(window->past.items);
	profile_free(window->current.profile);
}
