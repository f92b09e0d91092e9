#include "record/target.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/file.h"

/* perf follows the version 1 hierarchy of its own controller, if one is mounted. */
static struct path cgroup_path(const struct recording_config *config)
{
	const char *root = "/sys/fs/cgroup";

	if (file_exists("/sys/fs/cgroup/perf_event/tasks"))
		root = "/sys/fs/cgroup/perf_event";
	else if (file_exists("/sys/fs/cgroup/unified/cgroup.controllers"))
		root = "/sys/fs/cgroup/unified";
	return path_format("%s%s", root, config->cgroup);
}

bool target_is_current(const struct target *target, const struct recording_config *config)
{
	struct stat held;
	struct stat named;

	if (config->pid)
		return target->fd >= 0 && fstatat(target->fd, "stat", &held, 0) == 0;
	if (!config->cgroup[0])
		return true;
	/* A service that restarts gets a new cgroup at the old path. */
	return target->fd >= 0 && fstat(target->fd, &held) == 0 &&
	       stat(cgroup_path(config).text, &named) == 0 && held.st_ino == named.st_ino;
}

/* Each thread needs an event on each CPU, and the socket and the store need descriptors too. */
static int check_size(pid_t pid, size_t cpus, struct error *error)
{
	AUTO(closedir) DIR *threads = opendir(PATH("/proc/%d/task", pid));
	struct rlimit limit;
	size_t count = 0;

	while (directory_next(threads))
		count++;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || count * cpus <= limit.rlim_cur / 2)
		return 0;
	error_hint(error, "record its cgroup, or fewer cpus");
	return FAIL(error, -EMFILE, "process %d has %zu threads, too many to follow on %zu CPUs",
		    pid, count, cpus);
}

static int find_process(struct target *target, pid_t pid, size_t cpus, struct error *error)
{
	bool sought_before = target->pid;

	if (!sought_before)
		TRY(check_size(pid, cpus, error));
	target->pid = pid;
	if (!sought_before)
		target->fd = open(PATH("/proc/%d", pid), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (target->fd >= 0)
		return 0;
	error_hint(error, "set another pid, and reload");
	return FAIL(error, -ESRCH, "process %d is not running", pid);
}

int target_find(struct target *target, const struct recording_config *config, size_t cpus,
		struct error *error)
{
	fd_close(&target->fd);
	if (config->pid)
		return find_process(target, (pid_t)config->pid, cpus, error);
	target->fd = open(cgroup_path(config).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (target->fd >= 0)
		return 0;

	int r = FAIL_SYSTEM(error, negative_errno(), "cannot open cgroup %s", config->cgroup);

	error_hint(error, "recording begins when it appears");
	return r;
}

void target_clear(struct target *target)
{
	fd_close(&target->fd);
}

void target_aim(const struct target *target, struct event_request *request)
{
	request->tid = target->pid;
	request->cgroup_fd = target->pid ? -1 : target->fd;
	request->attr.perf.inherit = request->attr.perf.inherit_thread = target->pid != 0;
}

int target_add_threads(const struct target *target, struct ring *ring,
		       const struct event_request *request)
{
	AUTO(closedir)
	DIR *threads = target->pid ? opendir(PATH("/proc/%d/task", target->pid)) : NULL;

	for (const char *name; (name = directory_next(threads));) {
		pid_t tid = (pid_t)strtol(name, NULL, 10);
		int r = tid == target->pid ? 0 : ring_follow(ring, request, tid);

		/* It has exited, or was born since and has inherited an event. */
		if (r < 0 && r != -ESRCH && r != -EBUSY)
			return r;
	}
	return 0;
}
