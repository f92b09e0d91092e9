/*
 * aux-head PAGES: records SPE on CPU 0 into an overwriting ring until SIGTERM, then prints the
 * head, and the AUX records' total size and combined flags. perf does not show the head.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DATA_PAGES 64

struct aux_record {
	struct perf_event_header header;
	__u64 offset, size, flags;
};

static int event_open(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.sample_period = 1024,
					.disabled = 1 };
	FILE *file = fopen("/sys/bus/event_source/devices/arm_spe_0/type", "r");
	char type[16];

	if (!file || !fgets(type, sizeof(type), file))
		errx(1, "no SPE");
	fclose(file);
	attr.type = (__u32)strtoul(type, NULL, 10);

	int event = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);
	if (event < 0)
		err(1, "perf_event_open");
	return event;
}

static struct perf_event_mmap_page *event_map(int event, size_t aux_pages)
{
	size_t page = (size_t)getpagesize(), size = (1 + DATA_PAGES) * page;
	struct perf_event_mmap_page *control =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);

	if (control == MAP_FAILED)
		err(1, "mmap");
	control->aux_offset = size;
	control->aux_size = aux_pages * page;
	if (mmap(NULL, control->aux_size, PROT_READ, MAP_SHARED, event, (off_t)size) == MAP_FAILED)
		err(1, "mmap AUX");
	return control;
}

/* Nothing is consumed, so the data ring never wraps. */
static void report(const struct perf_event_mmap_page *control)
{
	const char *data = (const char *)control + control->data_offset;
	__u64 end = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE), bytes = 0, flags = 0;

	for (__u64 at = 0; at < end;) {
		const struct aux_record *record = (const void *)(data + at);

		if (record->header.type == PERF_RECORD_AUX) {
			bytes += record->size;
			flags |= record->flags;
		}
		at += record->header.size;
	}
	printf("{\"head\": %llu, \"size\": %llu, \"bytes\": %llu, \"flags\": %llu}\n",
	       control->aux_head, control->aux_size, bytes, flags);
}

int main(int argc, char **argv)
{
	sigset_t stop;

	if (argc != 2)
		errx(2, "usage: aux-head PAGES");
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);

	int event = event_open();
	const struct perf_event_mmap_page *control = event_map(event, strtoul(argv[1], NULL, 10));

	ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
	sigwaitinfo(&stop, NULL);
	ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
	report(control);
	return 0;
}
