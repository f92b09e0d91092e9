#include "text/sections.h"
#include "text/table.h"
#include "text/terminal.h"

struct term {
	const char *key, *words;
};

/* Nearest first. */
static const struct term data_sources[] = {
	{ "l1d", "L1" },
	{ "l2", "L2" },
	{ "peer_core", "peer core" },
	{ "local_cluster", "local cluster" },
	{ "system_cache", "system cache" },
	{ "peer_cluster", "peer cluster" },
	{ "remote", "remote" },
	{ "dram", "DRAM" },
};

static double sum_of_members(json_t *object)
{
	const char *key;
	json_t *value;
	double sum = 0;

	json_object_foreach (object, key, value)
		sum += json_number_value(value);
	return sum;
}

struct phrase main_data_source(json_t *sources)
{
	const struct term *most = NULL;
	double loads = 0;

	for (size_t i = 1; i < ARRAY_SIZE(data_sources); i++) {
		double count = json_get_number(sources, data_sources[i].key);

		if (count > 0 && count >= loads) {
			most = &data_sources[i];
			loads = count;
		}
	}
	if (!most)
		return phrase_of("%s", json_get_count(sources, "l1d") ? "L1" : "");
	return phrase_of("%s %s", most->words, percent_words(loads / sum_of_members(sources)).text);
}

static void add_shares(struct phrase *line, const json_t *counts, const struct term *terms,
		       size_t term_count, double whole)
{
	for (size_t i = 0; i < term_count; i++) {
		double count = json_get_number(counts, terms[i].key);

		if (count > 0)
			phrase_add(line, ", ", "%s %s", terms[i].words,
				   percent_words(count / whole).text);
	}
}

static void print_kinds(const json_t *totals)
{
	static const struct term kinds[] = {
		{ "loads", "loads" },
		{ "stores", "stores" },
		{ "branches", "branches" },
		{ "others", "others" },
	};
	struct phrase line = { 0 };
	struct phrase ordered = { 0 };

	add_shares(&line, totals, kinds, ARRAY_SIZE(kinds), json_get_number(totals, "samples"));
	phrase_add_count(&ordered, totals, "atomics", "atomic");
	phrase_add_count(&ordered, totals, "exclusives", "exclusive");
	if (ordered.text[0])
		phrase_add(&line, "; ", "%s", ordered.text);
	print_field("operations", line.text);
}

static void print_misses(const json_t *totals)
{
	static const struct {
		const char *words, *part, *whole;
	} rates[] = {
		{ "L1", "l1d_miss", "l1d_access" },
		{ "LLC", "llc_miss", "llc_access" },
		{ "TLB", "tlb_miss", "tlb_access" },
		{ "branches", "mispredicted", "branches" },
	};
	struct phrase line = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		double whole = json_get_number(totals, rates[i].whole);
		double part = json_get_number(totals, rates[i].part);

		if (whole > 0 && has_number(totals, rates[i].part))
			phrase_add(&line, "; ", "%s %s of %s", rates[i].words,
				   percent_words(part / whole).text,
				   count_words(totals, rates[i].whole).text);
	}
	print_field("misses", line.text);
}

static void print_data_sources(json_t *sources)
{
	json_t *codes = json_object_get(sources, "raw_codes");
	double loads = sum_of_members(sources) + sum_of_members(codes);
	struct phrase line = { 0 };
	const char *code;
	json_t *count;

	add_shares(&line, sources, data_sources, ARRAY_SIZE(data_sources), loads);
	json_object_foreach (codes, code, count)
		phrase_add(&line, ", ", "code %s %s", code,
			   percent_words(json_number_value(count) / loads).text);
	if (codes)
		phrase_add(&line, " ", "(this core's codes are not known)");
	print_field("loads from", line.text);
}

static int print_latency(const json_t *latency)
{
	static const char *const kinds[] = { "total", "issue", "translation" };
	static const char *const keys[] = { "p50_cycles", "p90_cycles", "p99_cycles", "p999_cycles",
					    "max_cycles" };
	static const struct column columns[] = {
		{ .title = "LATENCY IN CYCLES" }, { "MEAN", .right = true },
		{ "P50", .right = true },	  { "P90", .right = true },
		{ "P99", .right = true },	  { "P99.9", .right = true },
		{ "MAX", .right = true },	  { "SATURATED", .right = true },
	};
	SCOPED(table_clear) struct table table = TABLE_OF(columns);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const json_t *spread = json_object_get(latency, kinds[i]);
		bool saturated = json_get_count(spread, "saturated");

		if (!json_is_object(spread))
			continue;
		table_add(&table, kinds[i]);
		table_add(&table, PHRASE("%.1f", json_get_number(spread, "mean_cycles")));
		for (size_t k = 0; k < ARRAY_SIZE(keys); k++)
			table_add(&table, count_words(spread, keys[k]).text);
		table_add(&table, saturated ? count_words(spread, "saturated").text : "");
	}
	if (!table.cells.count)
		return 0;
	putchar('\n');
	return table_print(&table);
}

int print_operations(const json_t *summary)
{
	const json_t *totals = json_object_get(summary, "totals");

	if (has_number(totals, "loads")) {
		putchar('\n');
		print_kinds(totals);
		print_misses(totals);
		print_data_sources(json_object_get(summary, "data_sources"));
	}
	return print_latency(json_object_get(summary, "latency"));
}
