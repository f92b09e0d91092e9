#include "profile/ranking.h"

static int note_missing(struct ranking *ranking, struct map *numbers, const struct image *image,
			const char *problem, uint64_t samples)
{
	const char *name = image_name(image);
	struct map_slot *slot = map_insert(numbers, KEY(hash_bytes(name, strlen(name)), 0));

	if (!slot)
		return -ENOMEM;
	if (!slot->number) {
		TRY(VEC_PUSH(&ranking->missing, (struct missing_image){ name, problem, 0 }));
		slot->number = ranking->missing.count;
	}
	ranking->missing.items[slot->number - 1].samples += samples;
	return 0;
}

static int compare_missing(const void *first, const void *second)
{
	const struct missing_image *a = first;
	const struct missing_image *b = second;

	return a->samples != b->samples ? COMPARE(b->samples, a->samples)
					: strcmp(a->name, b->name);
}

/* A profile has many sites but few kinds. */
struct kind_memo {
	uint32_t kinds[256], counters[256];
};

static uint32_t remembered_counters(struct kind_memo *memo, uint32_t kind)
{
	size_t at = hash_pair(kind, 0) % ARRAY_SIZE(memo->kinds);

	if (!memo->counters[at] || memo->kinds[at] != kind) {
		memo->kinds[at] = kind;
		memo->counters[at] = counters_of_kind(kind);
	}
	return memo->counters[at];
}

int ranking_prepare(struct ranking *ranking, const struct profile *profile,
		    struct symbolizer *symbolizer)
{
	SCOPED(map_clear) struct map missing_numbers = { 0 };
	struct kind_memo memo = { 0 };

	TRY(VEC_RESERVE(&ranking->sites, profile->table.sites.count));
	VEC_FOREACH (site, &profile->table.sites) {
		const struct owner *owner = &profile->owners.items[site->owner];
		uint32_t counters = remembered_counters(&memo, site->kind);
		bool idle = owner->pid == TID_IDLE;

		counts_add(idle ? &ranking->all : &ranking->busy, site->kind, counters,
			   site->samples, site->weight);
		if (idle)
			continue;

		const struct mapping *mapping =
			site->region == NO_REGION ? NULL : &profile->regions.items[site->region];
		struct function function = symbolizer_find(
			symbolizer, &(struct location){ site->address, mapping, owner->pid });

		TRY(VEC_PUSH(&ranking->sites,
			     (struct named_site){ site, owner, mapping, function.name,
						  function.start, counters }));
		ranking->unattributed += owner->pid == TID_UNKNOWN ? site->samples : 0;
		if (site->kind & KIND_FOLDED)
			ranking->folded += site->samples;
		else if (!function.name)
			ranking->unnamed += site->samples;
		if (mapping && function.problem)
			TRY(note_missing(ranking, &missing_numbers, mapping->image,
					 function.problem, site->samples));
	}
	counts_merge(&ranking->all, &ranking->busy);
	VEC_SORT(&ranking->missing, compare_missing);
	return 0;
}

void ranking_clear(struct ranking *ranking)
{
	free(ranking->sites.items);
	free(ranking->missing.items);
}
