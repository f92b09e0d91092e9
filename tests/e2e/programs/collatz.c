/* For arm64. It needs no C library and no relocation, so it runs however it is linked. */
#define APART __attribute__((noinline, used))

static volatile unsigned total;

APART static unsigned hot_steps(unsigned n)
{
	unsigned steps = 0;

	while (n != 1) {
		if (n & 1) {
			total += n;
			n = 3 * n + 1;
		} else {
			n /= 2;
		}
		steps++;
	}
	return steps;
}

APART static void rare_note(unsigned steps)
{
	total ^= steps;
}

APART static void never_called(void)
{
	total = 0;
}

void run(void);

void run(void)
{
	void (*volatile note)(unsigned) = rare_note;

	for (unsigned n = 1; n <= 60; n++) {
		unsigned steps = hot_steps(n);

		if (n % 10 == 0)
			note(steps);
	}
#ifdef __aarch64__
	__asm__ volatile("mov x0, #0; mov x8, #93; svc #0"); /* exit(0) */
#endif
}
