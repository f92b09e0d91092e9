#include "doctor.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/json.h"
#include "host/diagnosis.h"
#include "host/kernel.h"
#include "host/pmu.h"

#define SPE_RING_SIZE (4 * MIB)
#define SAMPLE_RING_SIZE MIB
#define RING_LIMIT (256 * MIB)

/* The events that a source would open with the default configuration. */
struct plan {
	const struct pmu *pmus;
	size_t pmu_count;
	struct cpulist online;
	bool has_aux;
	size_t data_size, aux_size; /* of each CPU's mappings, the control page included */
	uint64_t locked_bytes;
};

struct mapping {
	void *start;
	size_t size;
};

typedef VEC(struct mapping) mapping_list;

struct verdict {
	const char *source;
	struct diagnosis fault;
	struct notes notes;
};

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static void plan_rings(struct plan *plan, size_t ring_size)
{
	size_t cpus = 0;

	for (size_t i = 0; i < plan->pmu_count; i++) {
		struct cpulist usable = cpulist_common(&plan->pmus[i].cpus, &plan->online);

		cpus += cpulist_count(&usable);
	}
	do {
		plan->data_size = page_size() + (plan->has_aux ? page_size() : ring_size);
		plan->aux_size = plan->has_aux ? ring_size : 0;
		plan->locked_bytes = cpus * (plan->data_size + plan->aux_size);
		ring_size /= 2;
	} while (plan->locked_bytes > RING_LIMIT && ring_size >= 2 * page_size());
}

static void unmap_all(mapping_list *mappings)
{
	while (mappings->count) {
		munmap(VEC_LAST(mappings)->start, VEC_LAST(mappings)->size);
		mappings->count--;
	}
	VEC_CLEAR(mappings);
}

static int map_area(mapping_list *mappings, int fd, size_t size, int protection, size_t offset)
{
	TRY(VEC_RESERVE(mappings, 1));

	void *start = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);

	if (start == MAP_FAILED)
		return negative_errno();
	return VEC_PUSH(mappings, (struct mapping){ start, size });
}

static int map_rings(const struct plan *plan, int fd, mapping_list *mappings)
{
	TRY(map_area(mappings, fd, plan->data_size, PROT_READ | PROT_WRITE, 0));
	if (!plan->has_aux)
		return 0;

	struct perf_event_mmap_page *control = VEC_LAST(mappings)->start;

	control->aux_offset = plan->data_size;
	control->aux_size = plan->aux_size;
	return map_area(mappings, fd, plan->aux_size, PROT_READ, plan->data_size);
}

static int open_disabled_event(const struct pmu *pmu, int cpu)
{
	/* A config of 0 is SPE without options, and of the software events it is cpu-clock. */
	struct perf_event_attr attr = {
		.type = pmu->type, .size = sizeof(attr), .sample_period = 1 << 20, .disabled = 1
	};
	long fd = syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? negative_errno() : (int)fd;
}

/* Holds all the rings at once, since the limit on locked memory is on their sum. */
static struct diagnosis try_plan(const struct plan *plan)
{
	SCOPED(unmap_all) mapping_list mappings = { 0 };

	for (const struct pmu *pmu = plan->pmus; pmu < plan->pmus + plan->pmu_count; pmu++) {
		struct cpulist usable = cpulist_common(&pmu->cpus, &plan->online);

		CPULIST_FOREACH (cpu, &usable) {
			SCOPED(fd_close) int fd = open_disabled_event(pmu, cpu);
			int r = fd < 0 ? fd : map_rings(plan, fd, &mappings);

			if (r < 0)
				return diagnose_refusal("", pmu->name,
							fd < 0 ? STEP_OPEN : STEP_MAP, r,
							plan->locked_bytes);
		}
	}
	return (struct diagnosis){ 0 };
}

static struct diagnosis judge_plan(const char *root, struct plan *plan, size_t ring_size)
{
	plan_rings(plan, ring_size);
	return root[0] ? predict_refusal(root, plan->locked_bytes) : try_plan(plan);
}

static bool daemon_process_exists(void)
{
	AUTO(closedir) DIR *processes = opendir("/proc");

	for (const char *pid; (pid = directory_next(processes));)
		if (text_equal(host_line("", PATH("/proc/%s/comm", pid)).text, "armtraced"))
			return true;
	return false;
}

static bool daemon_answers(const char *socket_path)
{
	SCOPED(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (fd < 0 || !socket_path || strlen(socket_path) >= sizeof(address.sun_path))
		return false;
	TEXT_COPY(address.sun_path, socket_path);
	return connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
}

static struct diagnosis judge_spe(const char *root, const pmu_list *pmus,
				  const struct cpulist *online, const char *socket_path)
{
	if (pmus->count == 0)
		return diagnose_missing_spe(root);

	struct plan plan = {
		.pmus = pmus->items, .pmu_count = pmus->count, .online = *online, .has_aux = true
	};
	struct diagnosis fault = judge_plan(root, &plan, SPE_RING_SIZE);

	/* Connecting to the socket of a stopped service would make systemd start it. */
	if (text_equal(fault.cause, "busy") && daemon_process_exists() &&
	    daemon_answers(socket_path))
		return DIAGNOSIS(
			"busy",
			"SPE admits one user at a time; armtraced is running, and probably "
			"holds it",
			"nothing, if `armtrace-ctl status` shows it recording; "
			"`armtrace-ctl release -- COMMAND` lends the PMU to another tool");
	return fault;
}

static struct diagnosis judge_sample(const char *root, const struct cpulist *online)
{
	struct pmu clock = { .name = "cpu-clock", .type = PERF_TYPE_SOFTWARE, .cpus = *online };
	struct plan plan = { .pmus = &clock, .pmu_count = 1, .online = *online };

	return judge_plan(root, &plan, SAMPLE_RING_SIZE);
}

static struct verdict verdict_of(const char *root, const char *source, struct diagnosis fault)
{
	struct verdict verdict = { .source = source, .fault = fault };

	if (!fault.cause)
		verdict.notes = diagnose_limits(root, text_equal(source, "spe"));
	return verdict;
}

static int put_diagnosis(json_t *object, const struct diagnosis *diagnosis)
{
	TRY(json_put(object, "cause", json_text(diagnosis->cause)));
	TRY(json_put(object, "message", json_text_or_null(diagnosis->text.message)));
	return json_put(object, "remedy", json_text_or_null(diagnosis->text.hint));
}

static int append_verdict(json_t *sources, const struct verdict *verdict)
{
	json_t *source = json_pack("{s:s,s:b}", "source", verdict->source, "available",
				   !verdict->fault.cause);

	TRY(json_append(sources, source));
	TRY(put_diagnosis(source, &verdict->fault));
	TRY(json_put(source, "notes", json_array()));
	for (size_t i = 0; i < verdict->notes.count; i++) {
		json_t *note = json_object();

		TRY(json_append(json_object_get(source, "notes"), note));
		TRY(put_diagnosis(note, &verdict->notes.items[i]));
	}
	return 0;
}

static int print_json(const struct verdict *verdicts, size_t count)
{
	AUTO(json_decref) json_t *report = json_pack("{s:[]}", "sources");

	for (size_t i = 0; i < count; i++)
		TRY(append_verdict(json_object_get(report, "sources"), &verdicts[i]));
	if (json_dumpf(report, stdout, JSON_INDENT(2)) < 0)
		return negative_errno();
	putchar('\n');
	return 0;
}

/* Breaks `text` at spaces, to fit 80 columns. */
static void print_paragraph(const char *label, const char *text)
{
	const size_t width = 70;

	for (; *text; label = "") {
		const char *space = strlen(text) > width ? memrchr(text, ' ', width + 1) : NULL;
		size_t length = space ? (size_t)(space - text) : strlen(text);

		printf("  %-7s %.*s\n", label, (int)length, text);
		text += length + (space != NULL);
	}
}

static void print_diagnosis(const char *label, const struct diagnosis *diagnosis)
{
	print_paragraph(label, diagnosis->text.message);
	print_paragraph("remedy", diagnosis->text.hint);
}

static int print_text(const struct verdict *verdicts, size_t count)
{
	for (const struct verdict *verdict = verdicts; verdict < verdicts + count; verdict++) {
		printf("%s%-9s ", verdict == verdicts ? "" : "\n", verdict->source);
		if (verdict->fault.cause)
			printf("not available (%s)\n", verdict->fault.cause);
		else
			puts("available");
		print_diagnosis("cause", &verdict->fault);
		for (size_t i = 0; i < verdict->notes.count; i++)
			print_diagnosis("note", &verdict->notes.items[i]);
	}
	return 0;
}

/* Returns how many sources can record. */
static int examine(const char *root, const char *socket_path, bool json, struct error *error)
{
	SCOPED(pmu_list_clear) pmu_list pmus = { 0 };
	struct cpulist online;
	int r = host_online_cpus(root, &online);

	if (r < 0)
		return FAIL_SYSTEM(error, r, "cannot read the list of CPUs in %s/sys", root);
	TRY(pmu_list_read(root, "arm_spe_", &pmus, error));

	const struct verdict verdicts[] = {
		verdict_of(root, "spe", judge_spe(root, &pmus, &online, socket_path)),
		verdict_of(root, "sample", judge_sample(root, &online)),
	};
	int available = 0;

	for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++)
		available += !verdicts[i].fault.cause;
	TRY((json ? print_json : print_text)(verdicts, ARRAY_SIZE(verdicts)));
	return available;
}

int doctor_run(const char *root, const char *socket_path, bool json)
{
	struct error error = { 0 };
	int available = examine(root, socket_path, json, &error);

	if (available < 0)
		fprintf(stderr, "armtrace-ctl: %s\n", error_text(&error, available));
	return available > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
