/*
 * moments COUNT: spins in marked_function() for 30 ms at a time, with as long in quiet_function()
 * between, and prints each marked spell's first and last moment on CLOCK_MONOTONIC.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SPELL_NS 30000000
#define MAX_SPELLS 64

static volatile unsigned long sink;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

__attribute__((noinline)) static void marked_function(uint64_t until)
{
	while (now() < until)
		for (unsigned long i = 0; i < 20000; i++)
			sink += i;
}

__attribute__((noinline)) static void quiet_function(uint64_t until)
{
	while (now() < until)
		for (unsigned long i = 0; i < 20000; i++)
			sink -= i;
}

int main(int argc, char **argv)
{
	unsigned long count = argc > 1 ? strtoul(argv[1], NULL, 10) % MAX_SPELLS : 1;
	uint64_t spells[MAX_SPELLS][2];

	for (unsigned long i = 0; i < count; i++) {
		quiet_function(now() + SPELL_NS);
		spells[i][0] = now();
		marked_function(spells[i][0] + SPELL_NS);
		spells[i][1] = now();
	}
	for (unsigned long i = 0; i < count; i++)
		printf("%ju %ju\n", (uintmax_t)spells[i][0], (uintmax_t)spells[i][1]);
	return 0;
}
