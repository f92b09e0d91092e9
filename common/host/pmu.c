#include "host/pmu.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/units.h"

/* Which PMUs a list takes, and where each names its CPUs. */
struct selection {
	bool (*takes)(const struct selection *self, const char *name);
	const char *root, *text;
	const char *cpu_files[2]; /* the first that exists */
};

static bool take_bit(const char **at, unsigned long *ret)
{
	char *end;

	if (!isdigit((unsigned char)**at))
		return false;
	*ret = strtoul(*at, &end, 10);
	*at = end;
	return *ret < 64;
}

static bool take_bit_range(const char **at, uint64_t *mask)
{
	unsigned long first;

	if (!take_bit(at, &first))
		return false;

	unsigned long last = first;

	if (**at == '-') {
		++*at;
		if (!take_bit(at, &last) || last < first)
			return false;
	}
	*mask |= UINT64_MAX >> (63 - (last - first)) << first;
	return true;
}

/* "config:16" or "config1:0-7,32-35". */
static bool parse_format(const char *text, struct pmu_format *format)
{
	const char *at = text_after(text, "config");

	if (!at)
		return false;
	if (isdigit((unsigned char)*at))
		format->word = (unsigned)(*at++ - '0');
	if (*at != ':' || format->word >= PMU_CONFIG_WORDS)
		return false;
	do {
		at++;
		if (!take_bit_range(&at, &format->mask))
			return false;
	} while (*at == ',');
	return *at == '\0';
}

static int compare_formats(const void *a, const void *b)
{
	return strcmp(((const struct pmu_format *)a)->name, ((const struct pmu_format *)b)->name);
}

/* A format that we cannot express is left out, so that a newer kernel still records. */
static int read_formats(const char *device, struct pmu *pmu)
{
	AUTO(closedir) DIR *directory = opendir(PATH("%s/format", device));

	for (const char *name; (name = directory_next(directory));) {
		struct pmu_format format = { 0 };
		char line[256];

		TRY(file_read_line(PATH("%s/format/%s", device, name), line, sizeof(line)));
		TEXT_COPY(format.name, name);
		if (text_equal(format.name, name) && parse_format(line, &format))
			TRY(VEC_PUSH(&pmu->formats, format));
	}
	VEC_SORT(&pmu->formats, compare_formats);
	return 0;
}

static int read_capabilities(const char *device, struct pmu *pmu)
{
	AUTO(closedir) DIR *directory = opendir(PATH("%s/caps", device));

	for (const char *name; (name = directory_next(directory));) {
		struct pmu_capability capability = { 0 };
		int64_t value;

		if (file_read_number(PATH("%s/caps/%s", device, name), &value) < 0)
			continue; /* some, such as pmu_name, are words */
		TEXT_COPY(capability.name, name);
		capability.value = (uint64_t)value;
		TRY(VEC_PUSH(&pmu->capabilities, capability));
	}
	return 0;
}

static bool is_numbered(const char *name, const char *prefix)
{
	const char *number = text_after(name, prefix);

	return number && number[0] && !number[strspn(number, "0123456789")];
}

static void read_linked_cpus(const char *device, struct cpulist *ret)
{
	AUTO(closedir) DIR *directory = opendir(device);
	uint64_t cpu;

	for (const char *name; (name = directory_next(directory));)
		if (is_numbered(name, "cpu") &&
		    parse_number_in(text_after(name, "cpu"), 0, MAX_CPUS - 1, &cpu, NULL) == 0)
			cpulist_add(ret, (int)cpu);
}

static int read_cpus(const struct selection *selection, const char *device, struct cpulist *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(selection->cpu_files); i++) {
		int r = host_read_cpulist(PATH("%s/%s", device, selection->cpu_files[i]), ret);

		if (r != -ENOENT)
			return r;
	}
	return host_present_cpus(selection->root, ret);
}

static int pmu_read(const struct selection *selection, struct pmu *pmu)
{
	struct path device = path_format("%s" PMU_DEVICES "/%s", selection->root, pmu->name);
	int64_t type;

	TRY(file_read_number(PATH("%s/type", device.text), &type));
	pmu->type = (uint32_t)type;
	if (text_equal(pmu->name, ETM_PMU))
		read_linked_cpus(device.text, &pmu->cpus);
	else
		TRY(read_cpus(selection, device.text, &pmu->cpus));
	TRY(read_formats(device.text, pmu));
	return read_capabilities(device.text, pmu);
}

static int compare_pmus(const void *a, const void *b)
{
	return strverscmp(((const struct pmu *)a)->name, ((const struct pmu *)b)->name);
}

static int list_selected(const struct selection *selection, pmu_list *ret, struct error *error)
{
	const char *root = selection->root;
	AUTO(closedir) DIR *directory = opendir(PATH("%s" PMU_DEVICES, root));
	SCOPED(pmu_list_clear) pmu_list list = { 0 };

	if (!directory && errno != ENOENT)
		return FAIL_SYSTEM(error, negative_errno(), "cannot list %s" PMU_DEVICES, root);
	for (const char *name; (name = directory_next(directory));) {
		if (!selection->takes(selection, name))
			continue;
		TRY(VEC_PUSH(&list, (struct pmu){ 0 }));
		TEXT_COPY(VEC_LAST(&list)->name, name);

		int r = pmu_read(selection, VEC_LAST(&list));

		if (r < 0)
			return FAIL_SYSTEM(error, r, "cannot read %s" PMU_DEVICES "/%s", root,
					   name);
	}
	VEC_SORT(&list, compare_pmus);
	*ret = list;
	list = (pmu_list){ 0 };
	return 0;
}

static bool takes_numbered(const struct selection *self, const char *name)
{
	return is_numbered(name, self->text);
}

int pmu_list_read(const char *root, const char *prefix, pmu_list *ret, struct error *error)
{
	struct selection selection = { takes_numbered, root, prefix, { "cpumask", "cpus" } };

	return list_selected(&selection, ret, error);
}

static bool takes_named(const struct selection *self, const char *name)
{
	return text_equal(name, self->text);
}

int pmu_list_named(const char *root, const char *name, pmu_list *ret, struct error *error)
{
	struct selection selection = { takes_named, root, name, { "cpumask", "cpus" } };

	TRY(list_selected(&selection, ret, error));

	/* The CoreSight core registers its PMU whether or not any tracer turns up. */
	if (text_equal(name, ETM_PMU) && ret->count && !cpulist_count(&ret->items[0].cpus))
		pmu_list_clear(ret);
	return 0;
}

bool pmu_has_branches(const char *root, const char *name)
{
	int64_t depth;

	return file_read_number(PATH("%s" PMU_DEVICES "/%s/caps/branches", root, name), &depth) ==
		       0 &&
	       depth > 0;
}

static bool takes_with_branches(const struct selection *self, const char *name)
{
	return pmu_has_branches(self->root, name);
}

int pmu_list_with_branches(const char *root, pmu_list *ret, struct error *error)
{
	struct selection selection = { takes_with_branches, root, NULL, { "cpus", "cpumask" } };

	return list_selected(&selection, ret, error);
}

void pmu_list_clear(pmu_list *list)
{
	VEC_FOREACH (pmu, list) {
		VEC_CLEAR(&pmu->formats);
		VEC_CLEAR(&pmu->capabilities);
	}
	VEC_CLEAR(list);
}

const struct pmu_format *pmu_find_format(const struct pmu *pmu, const char *name)
{
	VEC_FOREACH (format, &pmu->formats)
		if (text_equal(format->name, name))
			return format;
	return NULL;
}

uint64_t pmu_capability(const struct pmu *pmu, const char *name, uint64_t if_absent)
{
	VEC_FOREACH (capability, &pmu->capabilities)
		if (text_equal(capability->name, name))
			return capability->value;
	return if_absent;
}

static int refuse_unknown_option(const struct pmu *pmu, const char *name, struct error *error)
{
	char names[400] = "";

	VEC_FOREACH (format, &pmu->formats) {
		size_t used = strlen(names);

		snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
			 format->name);
	}
	return FAIL(error, -EINVAL, "%s has no option %s; it offers %s", pmu->name, name,
		    names[0] ? names : "none");
}

/* Deals the bits of `value`, lowest first, to the bits that are set in `mask`. */
static uint64_t spread_bits(uint64_t value, uint64_t mask)
{
	uint64_t spread = 0;

	for (; mask; mask &= mask - 1, value >>= 1)
		spread |= (value & 1) << __builtin_ctzll(mask);
	return spread;
}

int pmu_set_option(const struct pmu *pmu, const char *name, uint64_t value,
		   uint64_t config[PMU_CONFIG_WORDS], struct error *error)
{
	const struct pmu_format *format = pmu_find_format(pmu, name);

	if (!format)
		return refuse_unknown_option(pmu, name, error);

	uint64_t largest = UINT64_MAX >> (64 - __builtin_popcountll(format->mask));

	if (value > largest)
		return FAIL(error, -EINVAL,
			    "%" PRIu64 " does not fit %s of %s; give at most %" PRIu64, value, name,
			    pmu->name, largest);
	config[format->word] &= ~format->mask;
	config[format->word] |= spread_bits(value, format->mask);
	return 0;
}

/* "event=0x3c,umask=0,any", where a bare name means 1. */
static int set_terms(const struct pmu *pmu, char *terms, uint64_t config[PMU_CONFIG_WORDS],
		     struct error *error)
{
	for (char *term; (term = strsep(&terms, ","));) {
		const char *name = strsep(&term, "=");
		uint64_t value = 1;

		if (term)
			TRY(parse_number(term, &value, error));
		TRY(pmu_set_option(pmu, name, value, config, error));
	}
	return 0;
}

static int read_event(const char *root, const struct pmu *pmu, const char *name, char *terms,
		      size_t size)
{
	return file_read_line(PATH("%s" PMU_DEVICES "/%s/events/%s", root, pmu->name, name), terms,
			      size);
}

int pmu_set_cycles_event(const char *root, const struct pmu *pmu, uint64_t config[PMU_CONFIG_WORDS],
			 struct error *error)
{
	char terms[256];
	int r = read_event(root, pmu, "cpu_cycles", terms, sizeof(terms));

	if (r == -ENOENT)
		r = read_event(root, pmu, "cpu-cycles", terms, sizeof(terms));
	if (r == -ENOENT)
		return FAIL(error, r, "%s lists no event for CPU cycles", pmu->name);
	if (r == 0)
		r = set_terms(pmu, terms, config, error);
	if (r < 0)
		error_prefix(error, r, "cannot use the cycles event of %s", pmu->name);
	return r;
}
