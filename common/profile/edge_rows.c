#include "profile/edge_rows.h"

/* The same branch of the same file is one row, whichever processes ran it. */
struct row {
	const struct edge *example;
	struct map_key key;
	struct branch_counts counts;
};

struct listing {
	const struct profile *profile;
	struct symbolizer *symbolizer;
	VEC(struct row) rows;
	struct branch_counts busy;
};

static void listing_clear(struct listing *listing)
{
	free(listing->rows.items);
}

/* Where no file holds the code, an address means something only within its process. */
static uint64_t identify_end(const struct owner *owner, const struct mapping *mapping,
			     uint64_t address)
{
	bool shared = mapping && mapping->image->kind != IMAGE_MEMORY;

	if (!address)
		return 0;
	return hash_pair(shared ? mapping->image->key.a : owner->key.a,
			 mapping_offset(mapping, address));
}

static int group_edges(struct listing *listing)
{
	const struct profile *profile = listing->profile;
	SCOPED(map_clear) struct map numbers = { 0 };

	listing->rows.items = vec_grow(NULL, &listing->rows.capacity, 1, sizeof(struct row));
	if (!listing->rows.items)
		return -ENOMEM;
	VEC_FOREACH (edge, &profile->edges.edges) {
		const struct owner *owner = &profile->owners.items[edge->owner];
		uint64_t from =
			identify_end(owner, profile_region(profile, edge->from_region), edge->from);
		uint64_t to =
			identify_end(owner, profile_region(profile, edge->to_region), edge->to);
		struct map_key key = KEY(hash_pair(from, edge->type), to);

		if (owner->pid == TID_IDLE)
			continue;

		struct map_slot *slot = map_insert(&numbers, key);

		if (!slot)
			return -ENOMEM;
		if (!slot->number) {
			TRY(VEC_PUSH(&listing->rows, (struct row){ .example = edge, .key = key }));
			slot->number = listing->rows.count;
		}
		branch_counts_add(&listing->rows.items[slot->number - 1].counts, &edge->counts);
		branch_counts_add(&listing->busy, &edge->counts);
	}
	listing->busy.branches += profile->edges.dropped;
	return 0;
}

static int compare_by_branches(const void *first, const void *second)
{
	const struct row *a = first;
	const struct row *b = second;

	if (a->counts.branches != b->counts.branches)
		return COMPARE(b->counts.branches, a->counts.branches);
	if (a->example->from != b->example->from)
		return COMPARE(a->example->from, b->example->from);
	if (a->example->to != b->example->to)
		return COMPARE(a->example->to, b->example->to);
	return a->example->type != b->example->type ? COMPARE(a->example->type, b->example->type)
						    : COMPARE(a->key.a, b->key.a);
}

static int compare_by_mispredicted(const void *first, const void *second)
{
	uint64_t a = ((const struct row *)first)->counts.mispredicted;
	uint64_t b = ((const struct row *)second)->counts.mispredicted;

	return a != b ? COMPARE(b, a) : compare_by_branches(first, second);
}

static json_t *end_to_json(const struct listing *listing, const struct edge *edge, uint64_t address,
			   uint32_t region)
{
	const struct mapping *mapping = profile_region(listing->profile, region);
	struct location location = { address, mapping,
				     listing->profile->owners.items[edge->owner].pid };

	if (!address)
		return json_null();

	struct function function = symbolizer_find(listing->symbolizer, &location);
	bool in_file = mapping && mapping->image->kind == IMAGE_FILE;
	uint64_t offset = mapping_offset(mapping, address);

	return json_pack("{so so so so so}", "address", json_hex(address), "image",
			 json_text(mapping ? image_name(mapping->image) : NULL), "offset",
			 in_file ? json_hex(offset) : json_null(), "function",
			 json_text(function.name), "function_offset",
			 function.name ? json_hex(offset - function.start) : json_null());
}

static json_t *row_to_json(const struct listing *listing, const struct row *row)
{
	const struct edge *edge = row->example;
	const struct branch_counts *counts = &row->counts;

	return json_pack("{so so ss so so so so}", "from",
			 end_to_json(listing, edge, edge->from, edge->from_region), "to",
			 end_to_json(listing, edge, edge->to, edge->to_region), "type",
			 branch_type_name(edge->type), "share",
			 json_share(counts->branches, listing->busy.branches), "branches",
			 json_count(counts->branches), "mispredicted",
			 json_count(counts->mispredicted), "mean_cycles",
			 json_share(counts->cycles, counts->timed));
}

static json_t *rows_to_json(const struct listing *listing, size_t count)
{
	AUTO(json_decref) json_t *list = json_array();

	for (size_t i = 0; i < MIN_OF(count, listing->rows.count); i++)
		if (json_append(list, row_to_json(listing, &listing->rows.items[i])) < 0)
			return NULL;
	return MOVE(list);
}

static json_t *types_to_json(const struct edge_table *table)
{
	AUTO(json_decref) json_t *types = json_object();

	for (unsigned type = 0; type < BRANCH_TYPE_COUNT; type++) {
		const struct branch_counts *counts = &table->types[type];

		if (counts->branches &&
		    json_put(types, branch_type_name(type),
			     json_pack("{so so}", "branches", json_count(counts->branches),
				       "mispredicted", json_count(counts->mispredicted))) < 0)
			return NULL;
	}
	return MOVE(types);
}

int edge_rows_to_json(const struct profile *profile, struct symbolizer *symbolizer, size_t top,
		      json_t *summary)
{
	SCOPED(listing_clear)
	struct listing listing = { .profile = profile, .symbolizer = symbolizer };
	size_t limit = top ? top : SIZE_MAX;
	size_t mispredicted = 0;

	TRY(json_put(summary, "branch_types", types_to_json(&profile->edges)));
	TRY(group_edges(&listing));
	VEC_SORT(&listing.rows, compare_by_branches);
	TRY(json_put(summary, "edges", rows_to_json(&listing, limit)));
	VEC_SORT(&listing.rows, compare_by_mispredicted);
	VEC_FOREACH (row, &listing.rows)
		mispredicted += row->counts.mispredicted > 0;
	return json_put(summary, "mispredicted_edges",
			rows_to_json(&listing, MIN_OF(limit, mispredicted)));
}

static void remove_addresses(json_t *end)
{
	json_object_del(end, "address");
	json_object_del(end, "offset");
	json_object_del(end, "function_offset");
}

int edge_rows_remove_addresses(json_t *summary)
{
	static const char *const lists[] = { "edges", "mispredicted_edges" };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		const json_t *original = json_object_get(summary, lists[i]);
		json_t *copy = json_deep_copy(original);
		json_t *row;
		size_t index;

		json_array_foreach (copy, index, row) {
			remove_addresses(json_object_get(row, "from"));
			remove_addresses(json_object_get(row, "to"));
		}
		if (original)
			TRY(json_put(summary, lists[i], copy));
	}
	return 0;
}
