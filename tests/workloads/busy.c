/* busy [SECONDS]: spends its time in two functions, at 3:1. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

/* The same alignment makes an iteration cost the same in both loops. */
#define HOT_LOOP __attribute__((noinline, aligned(64)))

HOT_LOOP static void busy_function(void)
{
	for (unsigned long i = 0; i < 300000; i++)
		sink += i;
}

HOT_LOOP static void light_function(void)
{
	for (unsigned long i = 0; i < 100000; i++)
		sink += i;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	double end = now() + (argc > 1 ? strtod(argv[1], NULL) : 1);

	while (now() < end) {
		busy_function();
		light_function();
	}
	return 0;
}
