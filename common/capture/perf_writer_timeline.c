/* A timeline as the side-band records that rebuild it. */
#include <sys/mman.h>

#include "capture/perf_writer_file.h"
#include "capture/perf_writer_images.h"
#include "capture/perf_writer_steps.h"

#define KERNEL_PID (-1)

static struct sample_id id_of(const struct step *step)
{
	return (struct sample_id){ step->pid, step->tid, 0, step->time };
}

static void put_task(struct perf_file *file, const struct step *step)
{
	struct task_body body = { step->pid, TID_UNKNOWN, step->tid, TID_UNKNOWN,
				  file->timeless ? 0 : step->time };
	struct perf_record record = { PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC,
				      cursor_over(&body, sizeof(body)) };

	if (step->kind == STEP_EXIT)
		record = (struct perf_record){ PERF_RECORD_EXIT, 0, record.body };
	perf_file_put_sideband(file, &record, NULL, id_of(step));
}

static void put_name(struct perf_file *file, const struct step *step)
{
	int32_t body[] = { step->pid, step->tid };
	struct perf_record record = { PERF_RECORD_COMM,
				      step->kind == STEP_EXEC ? PERF_RECORD_MISC_COMM_EXEC : 0,
				      cursor_over(body, sizeof(body)) };

	perf_file_put_sideband(file, &record, step->comm, id_of(step));
}

static void put_mapping(struct perf_file *file, const struct path_identities *identities,
			const struct step *step)
{
	const struct mapping *mapping = step->mapping;
	const struct image_identity *identity = &mapping->image->identity;
	struct mmap2_body body = { .pid = step->pid,
				   .tid = step->tid,
				   .start = mapping->start,
				   .length = mapping->end - mapping->start,
				   .offset = mapping->offset,
				   .protection = PROT_READ | PROT_EXEC,
				   .flags = MAP_PRIVATE };
	struct perf_record record = { PERF_RECORD_MMAP2,
				      image_in_kernel(mapping->image) ? PERF_RECORD_MISC_KERNEL
								      : PERF_RECORD_MISC_USER,
				      cursor_over(&body, sizeof(body)) };

	if (path_identities_need_inline_id(identities, mapping->image)) {
		record.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		body.build_id_size = identity->build_id.size;
		memcpy(body.build_id, identity->build_id.bytes, body.build_id_size);
	} else {
		body.major = identity->major;
		body.minor = identity->minor;
		body.inode = identity->inode;
	}
	perf_file_put_sideband(file, &record, mapping->image->path, id_of(step));
}

static void put_kernel(struct perf_file *file, const struct path_identities *identities)
{
	const struct space *kernel = file->timeline->kernel;

	for (size_t i = 0; kernel && i < kernel->mappings.count; i++) {
		const struct mapping *mapping = &kernel->mappings.items[i];
		struct step step = { .time = mapping->time, .pid = KERNEL_PID, .mapping = mapping };

		put_mapping(file, identities, &step);
	}
}

static void put_threads(struct perf_file *file, const struct path_identities *identities)
{
	step_list steps = { 0 };

	perf_file_check(file, timeline_steps(file->timeline, &steps));
	VEC_FOREACH (step, &steps) {
		if (step->kind == STEP_MAP)
			put_mapping(file, identities, step);
		else if (step->kind == STEP_NAME || step->kind == STEP_EXEC)
			put_name(file, step);
		else
			put_task(file, step);
	}
	free(steps.items);
}

static int32_t pid_of(const struct timeline *timeline, int32_t tid, uint64_t time)
{
	const struct process *process = timeline_task(timeline, tid, time).process;

	if (process)
		return process->pid;
	return tid == TID_IDLE ? TID_IDLE : TID_UNKNOWN;
}

/* Each turn is the switch out of the one before it, which is the kind that perf heeds. */
static void put_schedule(struct perf_file *file, int32_t cpu, const cpu_schedule *schedule)
{
	struct sample_id leaving = { TID_UNKNOWN, TID_UNKNOWN, cpu, 0 };

	VEC_FOREACH (turn, schedule) {
		int32_t next[] = { pid_of(file->timeline, turn->tid, turn->start), turn->tid };
		struct perf_record record = { PERF_RECORD_SWITCH_CPU_WIDE,
					      PERF_RECORD_MISC_SWITCH_OUT,
					      cursor_over(next, sizeof(next)) };

		leaving.time = turn->start;
		perf_file_put_sideband(file, &record, NULL, leaving);
		leaving.pid = next[0];
		leaving.tid = next[1];
	}
}

void perf_file_put_timeline(struct perf_file *file)
{
	SCOPED(path_identities_clear) struct path_identities identities = { 0 };

	if (!perf_file_check(file, path_identities_collect(file->timeline, &identities)))
		return;
	put_kernel(file, &identities);
	put_threads(file, &identities);
	for (size_t cpu = 0; cpu < file->timeline->schedules.count; cpu++)
		put_schedule(file, (int32_t)cpu, &file->timeline->schedules.items[cpu]);
}
