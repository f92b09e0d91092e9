#include "capture/perf_writer_features.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "capture/perf_writer_images.h"

#define CLOCK_DATA_VERSION 1
#define NO_CLOCK_ID (-1)

static void put_string(struct perf_file *file, const char *text)
{
	perf_file_put_u32(file, (uint32_t)perf_text_size(text));
	perf_file_put_text(file, text);
}

static void put_build_id(struct perf_file *file, const struct image *image)
{
	const struct build_id *id = &image->identity.build_id;
	const char *path = image_listed_path(image);
	uint16_t mode = image_in_kernel(image) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	struct {
		struct perf_event_header header;
		int32_t machine;
		uint8_t id[20], id_size, unused[3];
	} entry = {
		.header = { .misc = mode | BUILD_ID_HAS_SIZE,
			    .size = (uint16_t)(sizeof(entry) + perf_text_size(path)) },
		.machine = -1, /* the host */
		.id_size = id->size,
	};

	memcpy(entry.id, id->bytes, id->size);
	perf_file_put(file, &entry, sizeof(entry));
	perf_file_put_text(file, path);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(image_listed_path(((const struct path_identity *)a)->image),
		      image_listed_path(((const struct path_identity *)b)->image));
}

static void put_build_ids(struct perf_file *file)
{
	SCOPED(path_identities_clear) struct path_identities identities = { 0 };

	perf_file_check(file, path_identities_collect(file->timeline, &identities));
	VEC_SORT(&identities.paths, compare_paths);
	VEC_FOREACH (path, &identities.paths)
		if (!path->ambiguous && path->image->identity.build_id.size)
			put_build_id(file, path->image);
}

static void put_host_name(struct perf_file *file)
{
	put_string(file, file->host.name);
}

static void put_kernel_release(struct perf_file *file)
{
	put_string(file, file->host.kernel);
}

static void put_architecture(struct perf_file *file)
{
	put_string(file, file->host.architecture);
}

static void put_cpu_counts(struct perf_file *file)
{
	perf_file_put_u32(file, file->host.cpu_count); /* present */
	perf_file_put_u32(file, file->host.cpu_count); /* online */
}

static void put_cpu_model(struct perf_file *file)
{
	put_string(file, file->host.cpu_model);
}

static void put_midr(struct perf_file *file)
{
	char text[24];

	snprintf(text, sizeof(text), "0x%016" PRIx64, file->host.midr);
	put_string(file, text);
}

static void put_events(struct perf_file *file)
{
	perf_file_put_u32(file, (uint32_t)file->events.count);
	perf_file_put_u32(file, WRITTEN_ATTR_SIZE);
	VEC_FOREACH (written, &file->events) {
		perf_file_put(file, &written->event.attr, WRITTEN_ATTR_SIZE);
		perf_file_put_u32(file, (uint32_t)written->ids.count);
		put_string(file, written->event.name);
		perf_file_put(file, written->ids.items, 8 * written->ids.count);
	}
}

static void put_numa_node(struct perf_file *file)
{
	char cpus[24];

	snprintf(cpus, sizeof(cpus), "0-%" PRIu32, file->host.cpu_count - 1);
	perf_file_put_u32(file, 1);
	perf_file_put_u32(file, 0);    /* its number */
	perf_file_put_zeros(file, 16); /* its memory, total and free */
	put_string(file, cpus);
}

/* A trace event is named after its PMU, as in "arm_spe_0/jitter=1/". */
static void put_trace_pmu(struct perf_file *file)
{
	struct capture_event event = file->events.items[0].event;

	event.name[strcspn(event.name, "/")] = '\0';
	perf_file_put_u32(file, 1);
	perf_file_put_u32(file, event.attr.perf.type);
	put_string(file, event.name);
}

static void put_trace_index(struct perf_file *file)
{
	perf_file_put_u64(file, file->trace_index.count);
	VEC_FOREACH (entry, &file->trace_index)
		perf_file_put(file, entry, sizeof(*entry));
}

static void put_clock(struct perf_file *file)
{
	const struct perf_event_attr *attr = &file->events.items[0].event.attr.perf;

	perf_file_put_u32(file, CLOCK_DATA_VERSION);
	perf_file_put_u32(file, (uint32_t)(attr->use_clockid ? attr->clockid : NO_CLOCK_ID));
	perf_file_put_u64(file, file->clock.realtime);
	perf_file_put_u64(file, file->clock.capture);
}

void perf_file_put_features(struct perf_file *file)
{
	const struct capture_host *host = &file->host;
	bool has_trace = file->trace_kind != AUXTRACE_NONE;
	const struct {
		enum perf_feature bit; /* rising */
		bool wanted;
		void (*put)(struct perf_file *file);
	} features[] = {
		{ FEATURE_BUILD_ID, true, put_build_ids },
		{ FEATURE_HOSTNAME, host->name[0], put_host_name },
		{ FEATURE_OSRELEASE, host->kernel[0], put_kernel_release },
		{ FEATURE_ARCH, host->architecture[0], put_architecture },
		{ FEATURE_NRCPUS, host->cpu_count, put_cpu_counts },
		{ FEATURE_CPUDESC, host->cpu_model[0], put_cpu_model },
		/* Given none, perf decodes trace as if the reading machine had made it. */
		{ FEATURE_CPUID, host->midr || has_trace, put_midr },
		{ FEATURE_EVENT_DESC, true, put_events },
		{ FEATURE_NUMA_TOPOLOGY, file->one_numa_node && host->cpu_count, put_numa_node },
		{ FEATURE_PMU_MAPPINGS, has_trace, put_trace_pmu },
		{ FEATURE_AUXTRACE, has_trace, put_trace_index },
		{ FEATURE_CLOCK_DATA, file->clock.capture, put_clock },
	};
	struct file_section sections[ARRAY_SIZE(features)];
	uint64_t table = file->size;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (features[i].wanted)
			perf_file_put_zeros(file, sizeof(sections[0]));
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		uint64_t start = file->size;

		if (!features[i].wanted)
			continue;
		features[i].put(file);
		sections[count++] = (struct file_section){ start, file->size - start };
		file->header.features[0] |= BIT(features[i].bit);
	}
	perf_file_patch(file, table, sections, count * sizeof(sections[0]));
}
