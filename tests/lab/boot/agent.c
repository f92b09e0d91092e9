/*
 * Runs the host's commands in the guest, one at a time, over a virtio serial port.
 *
 * A request is two 32-bit numbers, the time limit in milliseconds (0 for none) and the length of
 * the command, then the command. A reply frame is a kind, a length and that many bytes.
 * Numbers are little-endian, like the guest. guest.py is the other end.
 */
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum frame_kind {
	FRAME_READY,
	FRAME_STDOUT,
	FRAME_STDERR,
	FRAME_EXIT,
	FRAME_TIMEOUT
};

struct frame {
	uint32_t kind;
	uint32_t size;
	union {
		int32_t status;
		char bytes[32000];
	};
};

static int must(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

/* Without udev the port has no stable name, but it is the only one. */
static int port_open(void)
{
	glob_t found;

	while (glob("/dev/vport*", 0, NULL, &found) != 0)
		usleep(10000);
	int port = must(open(found.gl_pathv[0], O_RDWR | O_CLOEXEC), "open the port");
	globfree(&found);
	return port;
}

static void port_read(int port, void *to, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = read(port, (char *)to + done, size - done);
		if (n <= 0)
			errx(1, "the host has gone");
		done += (size_t)n;
	}
}

static void port_send(int port, const struct frame *frame)
{
	size_t size = 2 * sizeof(uint32_t) + frame->size;

	for (size_t done = 0; done < size;)
		done += (size_t)must((int)write(port, (const char *)frame + done, size - done),
				     "write");
}

/* Sends what is waiting now, and no more: a background process may never stop writing. */
static void forward(int port, int from, enum frame_kind kind)
{
	static struct frame frame;
	int left = 0;

	must(ioctl(from, FIONREAD, &left), "FIONREAD");
	while (left > 0) {
		int n = must((int)read(from, frame.bytes, sizeof(frame.bytes)), "read");
		frame.kind = kind;
		frame.size = (uint32_t)n;
		port_send(port, &frame);
		left -= n;
	}
}

/* Closes an output. A background writer would die of SIGPIPE, so it is given another reader. */
static void abandon(int from)
{
	struct pollfd state = { .fd = from };

	if (poll(&state, 1, 0) == 0 && must(fork(), "fork") == 0) {
		char bytes[4096];

		dup2(from, STDIN_FILENO);
		closefrom(STDERR_FILENO + 1);
		while (read(STDIN_FILENO, bytes, sizeof(bytes)) > 0)
			continue;
		_exit(0);
	}
	close(from);
}

static pid_t spawn(const char *command, int ret_outputs[2])
{
	int ends[2][2];

	/* Were stdout a pipe, perf record would write its data there instead of to perf.data. */
	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends[0]), "socketpair");
	must(pipe2(ends[1], O_CLOEXEC), "pipe");
	/* Lets a command that changes user open /dev/stderr. */
	must(fchmod(ends[1][1], 0666), "fchmod");

	pid_t pid = must(fork(), "fork");
	if (pid == 0) {
		setsid();
		dup2(ends[0][1], STDOUT_FILENO);
		dup2(ends[1][1], STDERR_FILENO);
		execl("/bin/bash", "bash", "-c", command, NULL);
		err(127, "bash");
	}

	for (int i = 0; i < 2; i++) {
		close(ends[i][1]);
		ret_outputs[i] = ends[i][0];
	}
	return pid;
}

static int timer_open(uint32_t ms)
{
	struct itimerspec when = { .it_value = { ms / 1000, ms % 1000 * 1000000L } };
	int timer = must(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create");

	must(timerfd_settime(timer, 0, &when, NULL), "timerfd_settime");
	return timer;
}

/* Forwards output until the process ends. Returns false if its time runs out first. */
static bool follow(int port, pid_t pid, const int outputs[2], uint32_t limit_ms)
{
	struct pollfd watch[] = {
		{ .fd = outputs[0], .events = POLLIN },
		{ .fd = outputs[1], .events = POLLIN },
		{ .fd = must(pidfd_open(pid, 0), "pidfd_open"), .events = POLLIN },
		{ .fd = timer_open(limit_ms), .events = POLLIN },
	};
	const struct pollfd *ended = &watch[2], *expired = &watch[3];

	while (!ended->revents && !expired->revents) {
		must(poll(watch, 4, -1), "poll");
		for (int i = 0; i < 2; i++) {
			forward(port, outputs[i], FRAME_STDOUT + i);
			if (watch[i].revents & POLLHUP)
				watch[i].fd = -1;
		}
	}
	close(ended->fd);
	close(expired->fd);
	return ended->revents;
}

static void run(int port, const char *command, uint32_t limit_ms)
{
	static struct frame end = { .size = sizeof(end.status) };
	int outputs[2], status;
	pid_t pid = spawn(command, outputs);

	end.kind = follow(port, pid, outputs, limit_ms) ? FRAME_EXIT : FRAME_TIMEOUT;
	if (end.kind == FRAME_TIMEOUT) {
		kill(pid, SIGKILL); /* it may not lead its group yet */
		kill(-pid, SIGKILL);
	}
	must(waitpid(pid, &status, 0), "waitpid");
	end.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	port_send(port, &end);

	abandon(outputs[0]);
	abandon(outputs[1]);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		continue;
}

int main(void)
{
	static const struct frame ready = { .kind = FRAME_READY };
	int port = port_open();

	/* These would tell a program under test that systemd started it, with the journal attached.
	 */
	unsetenv("INVOCATION_ID");
	unsetenv("JOURNAL_STREAM");
	unsetenv("SYSTEMD_EXEC_PID");

	port_send(port, &ready);
	for (;;) {
		struct {
			uint32_t limit_ms, size;
		} request;

		port_read(port, &request, sizeof(request));
		char *command = calloc((size_t)request.size + 1, 1);
		if (!command)
			err(1, "calloc");
		port_read(port, command, request.size);
		run(port, command, request.limit_ms);
		free(command);
	}
}
