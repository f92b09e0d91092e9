/*
 * successor exec|reuse PROGRAM [ARGUMENT...]: works for a while in first_life(), prints the id of
 * the thread that did so, and then has PROGRAM run under that same id.
 *
 * With `exec` the process itself becomes PROGRAM. With `reuse` a thread works and exits, and a new
 * process is given its id, which needs CAP_SYS_ADMIN.
 */
#include <errno.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORK_NS 200000000
#define MAX_ATTEMPTS 10000

static volatile unsigned long sink;

__attribute__((noinline)) static void *first_life(void *id)
{
	struct timespec used = { 0 };

	while (!used.tv_sec && used.tv_nsec < WORK_NS) {
		for (unsigned long i = 0; i < 1000000; i++)
			sink += i;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	}
	*(pid_t *)id = gettid();
	return NULL;
}

static long fork_as(pid_t id)
{
	struct clone_args arguments = { .exit_signal = SIGCHLD,
					.set_tid = (uintptr_t)&id,
					.set_tid_size = 1 };
	long child = syscall(SYS_clone3, &arguments, sizeof(arguments));

	/* A thread can be joined a moment before its id is free. */
	for (int i = 0; child < 0 && errno == EEXIST && i < MAX_ATTEMPTS; i++) {
		usleep(1000);
		child = syscall(SYS_clone3, &arguments, sizeof(arguments));
	}
	return child;
}

static int become(char **command)
{
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	execv(command[0], command);
	perror(command[0]);
	return 1;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	pid_t id = 0;

	if (argc < 3)
		return 2;
	if (strcmp(argv[1], "exec") == 0) {
		first_life(&id);
		return become(argv + 2);
	}
	if (pthread_create(&thread, NULL, first_life, &id) || pthread_join(thread, NULL))
		return 1;

	long child = fork_as(id);

	if (child < 0) {
		perror("clone3");
		return 1;
	}
	if (child > 0)
		return wait(NULL) < 0;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return become(argv + 2);
}
