/* Random histories give the same answers in a naive model, in a timeline, and through a file. */
#include <inttypes.h>
#include <sys/mman.h>

#include "base/file.h"
#include "capture/perf_reader.h"
#include "capture/perf_writer.h"
#include "unit.h"

#define SEEDS 300
#define EVENTS 120
#define EVENTS_AT_TIME_0 12
#define TIDS 10 /* few, so that they are reused */
#define CPUS 3
#define PAGES 8
#define PAGE UINT64_C(4096)
#define KERNEL_BASE UINT64_C(0xffff800000000000)
#define IMAGES 6

struct page {
	const struct image *image;
	uint64_t offset;
};

struct model_thread {
	bool alive;
	int32_t pid;
	uint64_t free_from; /* when its id can be given out again */
	char comm[COMM_SIZE];
};

struct model_process {
	uint64_t start;
	bool began_with_exec;
	struct page pages[PAGES];
};

/* The whole machine at one moment. */
struct model {
	uint64_t time;
	struct model_thread threads[TIDS + 1];
	struct model_process processes[TIDS + 1];
	struct page kernel[PAGES];
	int32_t running[CPUS];
};

struct history {
	uint64_t seed, random;
	struct capture *capture;
	struct image *images[IMAGES], *kernel_images[2];
	struct model now, past[EVENTS];
};

static _Noreturn void fail_with_seed(const struct history *history, const char *condition)
{
	fail_msg("seed %" PRIu64 ": %s", history->seed, condition);
	abort(); /* cmocka has jumped away, but does not declare that it does */
}

#define CHECK(history, condition) ((condition) ? (void)0 : fail_with_seed(history, #condition))

static unsigned pick(struct history *history, unsigned count)
{
	return (unsigned)(random_next(&history->random) % count);
}

/* 0 if there is none. */
static int32_t pick_tid(struct history *history, bool alive)
{
	unsigned first = pick(history, TIDS);

	for (unsigned i = 0; i < TIDS; i++) {
		int32_t tid = (int32_t)((first + i) % TIDS + 1);
		const struct model_thread *thread = &history->now.threads[tid];

		if (thread->alive == alive && (alive || thread->free_from <= history->now.time))
			return tid;
	}
	return 0;
}

static const char *pick_name(struct history *history)
{
	static const char *const names[] = { "sh", "worker", "eight888", "fifteen-letters",
					     "\xff" };

	return names[pick(history, ARRAY_SIZE(names))];
}

static void find_running_process(struct history *history, int32_t pid)
{
	struct model *now = &history->now;

	now->threads[pid] = (struct model_thread){ .alive = true, .pid = pid };
	TEXT_COPY(now->threads[pid].comm, pick_name(history));
	assert_ok(timeline_rename(history->capture->timeline, 0, pid, pid, now->threads[pid].comm));
}

static void do_fork(struct history *history, int32_t parent)
{
	struct model *now = &history->now;
	int32_t parent_pid = now->threads[parent].pid;
	int32_t tid = pick_tid(history, false);
	int32_t pid = pick(history, 2) ? tid : parent_pid;

	if (!tid)
		return;
	now->threads[tid] = now->threads[parent];
	now->threads[tid].pid = pid;
	if (pid == tid) {
		now->processes[pid] = now->processes[parent_pid];
		now->processes[pid].start = now->time;
		now->processes[pid].began_with_exec = false;
	}
	assert_ok(
		timeline_fork(history->capture->timeline, now->time, pid, tid, parent_pid, parent));
}

static void end_thread(struct history *history, int32_t tid)
{
	history->now.threads[tid] = (struct model_thread){ .free_from = history->now.time + 1 };
	timeline_exit(history->capture->timeline, history->now.time, tid);
}

static void end_other_threads(struct history *history, int32_t pid)
{
	for (int32_t tid = 1; tid <= TIDS; tid++)
		if (tid != pid && history->now.threads[tid].pid == pid)
			end_thread(history, tid);
}

static void do_exit(struct history *history, int32_t tid)
{
	if (tid == 1)
		return;
	end_other_threads(history, tid);
	end_thread(history, tid);
}

static void do_exec(struct history *history, int32_t tid)
{
	struct model *now = &history->now;
	int32_t pid = now->threads[tid].pid;

	end_other_threads(history, pid);
	now->processes[pid] = (struct model_process){ .start = now->time, .began_with_exec = true };
	TEXT_COPY(now->threads[pid].comm, pick_name(history));
	assert_ok(
		timeline_exec(history->capture->timeline, now->time, pid, now->threads[pid].comm));
}

static void do_rename(struct history *history, int32_t tid)
{
	struct model_thread *thread = &history->now.threads[tid];

	TEXT_COPY(thread->comm, pick_name(history));
	assert_ok(timeline_rename(history->capture->timeline, history->now.time, thread->pid, tid,
				  thread->comm));
}

static void do_map(struct history *history, int32_t tid)
{
	struct model *now = &history->now;
	int32_t pid = now->threads[tid].pid;
	bool in_kernel = pick(history, 6) == 0;
	struct page *pages = in_kernel ? now->kernel : now->processes[pid].pages;
	unsigned first = pick(history, PAGES);
	unsigned count = 1 + pick(history, PAGES - first);
	struct mapping mapping = {
		.start = (in_kernel ? KERNEL_BASE : 0) + first * PAGE,
		.offset = (first + pick(history, 2)) * PAGE,
		.time = now->time,
		.image = in_kernel ? history->kernel_images[pick(history, 2)]
				   : history->images[pick(history, IMAGES)],
	};

	mapping.end = mapping.start + count * PAGE;
	for (unsigned i = 0; i < count; i++)
		pages[first + i] = (struct page){ mapping.image, mapping.offset + i * PAGE };
	assert_ok(timeline_map(history->capture->timeline, pid, &mapping));
}

static void do_switch(struct history *history, int32_t tid)
{
	const int32_t choices[] = { tid, tid, TID_IDLE, TID_UNKNOWN };
	unsigned cpu = pick(history, CPUS);

	history->now.running[cpu] = choices[pick(history, ARRAY_SIZE(choices))];
	assert_ok(timeline_switch(history->capture->timeline, history->now.time, (int)cpu,
				  history->now.running[cpu]));
}

/* Every way to be identified, and two paths that have each held two files. */
static void make_images(struct history *history)
{
	const struct build_id old = build_id_from("an-id-of-20-letters.", 20);
	const struct build_id new = build_id_from("short-id", 8);
	struct image **images = history->images;

	images[0] = image_new("/bin/a", false, &(struct image_identity){ .build_id = old });
	images[1] = image_new("/bin/a", false, &(struct image_identity){ .build_id = new });
	images[2] = image_new("/bin/a", false, &(struct image_identity){ .inode = 7, .major = 8 });
	images[3] = image_new("/lib/b", false, &(struct image_identity){ new, 9, 254, 1 });
	images[4] = image_new("/lib/c", false, NULL);
	images[5] = image_new("/lib/c", false, &(struct image_identity){ .inode = 11 });
	history->kernel_images[0] = image_new(KERNEL_MAP_NAME "_text", true,
					      &(struct image_identity){ .build_id = old });
	history->kernel_images[1] = image_new("[module]", true, NULL);
}

static struct capture *empty_capture(void)
{
	struct capture *capture = capture_new(SOURCE_SPE);
	struct capture_event event = {
		.attr.perf = { .type = 11,
			       .sample_id_all = 1,
			       .sample_type =
				       PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU },
	};

	assert_ok(VEC_PUSH(&capture->events, event));
	return capture;
}

static struct history *history_new(uint64_t seed)
{
	static void (*const actions[])(struct history *, int32_t) = {
		do_fork, do_fork, do_exit, do_exec, do_rename, do_map, do_map, do_map, do_switch,
	};
	struct history *history = calloc(1, sizeof(*history));

	history->seed = history->random = seed;
	history->capture = empty_capture();
	make_images(history);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		history->now.running[cpu] = TID_UNKNOWN;
	find_running_process(history, 1);
	find_running_process(history, 5);
	for (size_t i = 0; i < EVENTS; i++) {
		/* Some events share their time. */
		history->now.time += i < EVENTS_AT_TIME_0 ? 0 : 2 * pick(history, 4);
		actions[pick(history, ARRAY_SIZE(actions))](history, pick_tid(history, true));
		history->past[i] = history->now;
	}
	return history;
}

static void history_free(struct history *history)
{
	capture_free(history->capture);
	for (size_t i = 0; i < IMAGES; i++)
		image_unref(history->images[i]);
	image_unref(history->kernel_images[0]);
	image_unref(history->kernel_images[1]);
	free(history);
}

DEFINE_AUTO(struct history *, history_free)

static struct capture *through_file(const struct capture *capture)
{
	SCOPED(fd_close) int fd = memfd_create("capture", MFD_CLOEXEC);
	struct capture *read = NULL;

	assert_ok(capture_write(capture, 0, fd));
	assert_ok(capture_read(PATH("/proc/self/fd/%d", fd), &(struct read_options){ 0 }, &read,
			       NULL));
	assert_int_equal(read->warnings.count, 0);
	return read;
}

static void check_pages(const struct history *history, const struct space *space, uint64_t base,
			const struct page *pages, uint64_t time)
{
	for (size_t i = 0; i < PAGES; i++) {
		uint64_t address = base + i * PAGE;
		const struct mapping *found = space_find(space, address, time);

		if (!pages[i].image) {
			CHECK(history, !found || found->time > time);
			continue;
		}
		CHECK(history, found && image_equal(found->image, pages[i].image));
		CHECK(history, address - found->start + found->offset == pages[i].offset);
	}
}

static void check_thread(const struct history *history, const struct timeline *timeline,
			 const struct model *model, int32_t tid, uint64_t time)
{
	const struct model_thread *thread = &model->threads[tid];
	const struct model_process *process = &model->processes[thread->pid];
	struct task task = timeline_task(timeline, tid, time);

	CHECK(history, task.process && task.process->pid == thread->pid);
	CHECK(history, task.process == timeline_task(timeline, thread->pid, time).process);
	CHECK(history, task.process->start == process->start);
	CHECK(history, task.process->began_with_exec == process->began_with_exec);
	CHECK(history, text_equal(task.comm, thread->comm));
	check_pages(history, task.process->space, 0, process->pages, time);
}

/* Which questions a timeline must still answer. */
struct scope {
	uint64_t since;
	uint64_t tids; /* a bit for each */
};

static void check_moment(const struct history *history, const struct timeline *timeline,
			 const struct model *model, uint64_t tids, uint64_t time)
{
	struct interval steady;

	for (int32_t tid = 1; tid <= TIDS; tid++)
		if (model->threads[tid].alive && tids & BIT(tid))
			check_thread(history, timeline, model, tid, time);
	for (int cpu = 0; cpu < CPUS; cpu++)
		CHECK(history,
		      timeline_running(timeline, cpu, time, &steady) == model->running[cpu]);
	check_pages(history, timeline->kernel, KERNEL_BASE, model->kernel, time);
}

static void check_against_model(const struct history *history, const struct timeline *timeline,
				struct scope scope)
{
	for (size_t i = 0; i < EVENTS; i++) {
		const struct model *model = &history->past[i];
		uint64_t until = i + 1 < EVENTS ? model[1].time : model->time + 2;

		for (uint64_t time = MAX_OF(model->time, scope.since); time < until; time++)
			check_moment(history, timeline, model, scope.tids, time);
	}
}

/* The model knows nothing of threads that have exited, nor of a process's final name. */
static void check_same_tasks(const struct history *history, const struct timeline *written,
			     const struct timeline *read, uint64_t since)
{
	MAP_FOREACH (slot, &written->threads) {
		const struct thread *thread = slot->pointer;
		const struct map_slot *twin = map_find(&read->threads, slot->key);

		CHECK(history, twin && ((const struct thread *)twin->pointer)->exit_time ==
					       thread->exit_time);
		for (uint64_t time = MAX_OF(since, thread->spans.items[0].start);
		     time <= history->now.time; time++) {
			struct task a = timeline_task(written, thread->tid, time);
			struct task b = timeline_task(read, thread->tid, time);

			CHECK(history, text_equal(a.comm, b.comm));
			CHECK(history, a.process->pid == b.process->pid);
			CHECK(history, a.process->start == b.process->start);
			CHECK(history, text_equal(a.process->comm, b.process->comm));
		}
	}
}

static void check_round_trip(const struct history *history, const struct capture *capture,
			     struct scope scope)
{
	AUTO(capture_free) struct capture *read = through_file(capture);

	check_against_model(history, capture->timeline, scope);
	check_against_model(history, read->timeline, scope);
	check_same_tasks(history, capture->timeline, read->timeline, scope.since);
}

TEST(whole_history)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		AUTO(history_free) struct history *history = history_new(seed);

		check_round_trip(history, history->capture, (struct scope){ 0, UINT64_MAX });
	}
}

static uint64_t forget_some(struct history *history)
{
	uint64_t horizon = pick(history, (unsigned)history->now.time);

	timeline_forget_before(history->capture->timeline, horizon, SIZE_MAX);
	return horizon;
}

TEST(after_forgetting)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		AUTO(history_free) struct history *history = history_new(seed);
		struct scope scope = { forget_some(history), UINT64_MAX };

		check_round_trip(history, history->capture, scope);
	}
}

TEST(after_extracting)
{
	const struct clock_change same_clock = { .numerator = 1, .denominator = 1 };

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		AUTO(history_free) struct history *history = history_new(seed);
		AUTO(capture_free) struct capture *part = empty_capture();
		SCOPED(map_clear) struct map tids = { 0 };
		struct scope scope = { seed % 2 ? forget_some(history) : 0, 0 };

		scope.since += pick(history, 100);
		for (int32_t tid = 1; tid <= TIDS; tid++)
			if (pick(history, 3) == 0 && map_insert(&tids, KEY(tid, 0)))
				scope.tids |= BIT(tid);
		assert_ok(timeline_extract(history->capture->timeline, &tids, scope.since, true,
					   &same_clock, part->timeline));
		check_round_trip(history, part, scope);
	}
}

/* As when side-band was lost, or began after the process did. */
TEST(process_keeps_the_name_that_a_departed_thread_gave_it)
{
	AUTO(capture_free) struct capture *capture = empty_capture();

	assert_ok(timeline_rename(capture->timeline, 10, 100, 101, "worker"));
	timeline_exit(capture->timeline, 20, 101);
	timeline_forget_before(capture->timeline, 30, SIZE_MAX);

	AUTO(capture_free) struct capture *read = through_file(capture);
	struct task leader = timeline_task(read->timeline, 100, 40);

	assert_string_equal(leader.comm, "");
	assert_string_equal(leader.process->comm, "worker");
}

TEST(thread_whose_exit_was_lost_stays_out_of_the_next_holder_of_its_pid)
{
	AUTO(capture_free) struct capture *capture = empty_capture();

	assert_ok(timeline_exec(capture->timeline, 10, 100, "old"));
	assert_ok(timeline_fork(capture->timeline, 20, 100, 101, 100, 100));
	assert_ok(timeline_fork(capture->timeline, 30, 100, 100, 1, 1));
	timeline_forget_before(capture->timeline, 40, SIZE_MAX);

	AUTO(capture_free) struct capture *read = through_file(capture);

	assert_string_equal(timeline_task(read->timeline, 101, 50).process->comm, "old");
	assert_int_equal(timeline_task(read->timeline, 101, 50).process->start, 10);
	assert_int_equal(timeline_task(read->timeline, 100, 50).process->start, 30);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whole_history),
		cmocka_unit_test(after_forgetting),
		cmocka_unit_test(after_extracting),
		cmocka_unit_test(process_keeps_the_name_that_a_departed_thread_gave_it),
		cmocka_unit_test(
			thread_whose_exit_was_lost_stays_out_of_the_next_holder_of_its_pid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
