#include "config/spe_options.h"

#include <inttypes.h>

#include "base/units.h"

#define PREFIX "spe."

/* Stands in for sysfs while the host shows no PMU, as before its module loads. */
static const struct known_option {
	const char *name;
	uint64_t largest;
} known_options[] = {
	{ "ts_enable", 1 },
	{ "pa_enable", 1 },
	{ "pct_enable", 1 },
	{ "jitter", 1 },
	{ "discard", 1 },
	{ "branch_filter", 1 },
	{ "load_filter", 1 },
	{ "store_filter", 1 },
	{ "simd_filter", 1 },
	{ "float_filter", 1 },
	{ "branch_filter_mask", 1 },
	{ "load_filter_mask", 1 },
	{ "store_filter_mask", 1 },
	{ "simd_filter_mask", 1 },
	{ "float_filter_mask", 1 },
	{ "event_filter", UINT64_MAX },
	{ "inv_event_filter", UINT64_MAX },
	{ "inv_data_src_filter", UINT64_MAX },
	{ "min_latency", 4095 },
};

struct spelling {
	char text[64];
};

static struct spelling respell(const char *name, char from, char to)
{
	struct spelling out;

	TEXT_COPY(out.text, name);
	for (char *at = out.text; (at = strchr(at, from));)
		*at = to;
	return out;
}

static struct spelling sysfs_name(const char *key)
{
	const char *bare = text_after(key, PREFIX);

	return respell(bare ? bare : key, '-', '_');
}

bool spe_option_is_meant(const struct loading *loading, struct suggestion *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++)
		suggestion_consider(key, respell(known_options[i].name, '_', '-').text);
	VEC_FOREACH (pmu, loading->spe_pmus)
		VEC_FOREACH (format, &pmu->formats)
			suggestion_consider(key, respell(format->name, '_', '-').text);
	return text_equal(key->word, key->typed) || text_after(key->typed, PREFIX);
}

static int parse_option(const struct setting *setting, struct config_option *ret,
			struct error *error)
{
	struct spelling name = sysfs_name(setting->key);
	size_t length = strspn(name.text, "abcdefghijklmnopqrstuvwxyz0123456789_");
	bool on;

	if (length == 0 || name.text[length] || length >= sizeof(ret->name))
		return FAIL(
			error, -EINVAL,
			"%s cannot name an SPE option; use a name from the PMU's format directory",
			setting->key);
	TEXT_COPY(ret->name, name.text);
	if (parse_boolean(setting->value, &on, NULL) == 0)
		ret->value = on;
	else if (parse_number(setting->value, &ret->value, NULL) < 0)
		return FAIL(error, -EINVAL,
			    "%s: '%.40s' is not a value for it; write yes, no or a number of up to "
			    "64 bits, like 42 or 0x2a",
			    setting->key, setting->value);
	if (text_equal(ret->name, "discard") && ret->value)
		return FAIL(error, -EINVAL,
			    "with discard the hardware writes no data to record; remove the line");
	return 0;
}

static int check_against_known(const struct config_option *option, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
		const struct known_option *known = &known_options[i];

		if (text_equal(known->name, option->name) && option->value > known->largest)
			return FAIL(error, -EINVAL,
				    "%" PRIu64 " does not fit %s; give at most %" PRIu64,
				    option->value, option->name, known->largest);
	}
	return 0;
}

static int check_against_pmus(const pmu_list *pmus, const struct recording_config *recording,
			      const struct config_option *option, struct error *error)
{
	VEC_FOREACH (pmu, pmus) {
		struct cpulist shared = cpulist_common(&pmu->cpus, &recording->cpus);
		uint64_t words[PMU_CONFIG_WORDS] = { 0 };

		if (recording->all_cpus || cpulist_count(&shared))
			TRY(pmu_set_option(pmu, option->name, option->value, words, error));
	}
	return 0;
}

static int compare_options(const void *a, const void *b)
{
	return strcmp(((const struct config_option *)a)->name,
		      ((const struct config_option *)b)->name);
}

static int add_option(const struct loading *loading, const struct setting *setting,
		      struct recording_config *recording)
{
	struct config_option option = { 0 };

	TRY(parse_option(setting, &option, loading->error));
	if (loading->spe_pmus->count)
		TRY(check_against_pmus(loading->spe_pmus, recording, &option, loading->error));
	else if (!text_after(setting->key, PREFIX))
		TRY(check_against_known(&option, loading->error));

	VEC_FOREACH (earlier, &recording->spe_options) {
		if (text_equal(earlier->name, option.name)) {
			*earlier = option;
			return 0;
		}
	}
	TRY(VEC_PUSH(&recording->spe_options, option));
	VEC_SORT(&recording->spe_options, compare_options);
	return 0;
}

int spe_option_apply(const struct loading *loading, const struct section *section,
		     const struct setting *setting, struct recording_config *recording)
{
	struct spelling name = sysfs_name(setting->key);

	/* NAME and spe.NAME are one key. */
	for (const struct setting *other = section->settings.items; other < setting; other++)
		if (other->place.file == setting->place.file &&
		    text_equal(sysfs_name(other->key).text, name.text))
			return refuse_repeated_key(other, setting->place, loading->error);

	int r = add_option(loading, setting, recording);

	return r < 0 ? error_locate(loading->error, r, setting->place) : 0;
}
