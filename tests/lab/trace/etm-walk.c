/*
 * etm-walk REPEAT SEED: runs walk(), whose instructions depend only on those two numbers, and then
 * copies standard input to standard output in one write. In the guest these are the encoded trace
 * of that same walk and the CoreSight model, which takes the trace as the writer's own.
 *
 * If descriptors 3 and 4 are open, it pauses before the walk and before its exit: it writes a line
 * to 4 and waits for a byte on 3.
 */
#define SEPARATE __attribute__((noinline))
#define STEPS 1000

enum {
	SYS_LSEEK = 62,
	SYS_READ = 63,
	SYS_WRITE = 64,
	SYS_MMAP = 222,
};

long system_call(long a, long b, long c, long d, long e, long f, long number);

static volatile unsigned total;

/* Most instructions run here. */
static SEPARATE void hot(unsigned x)
{
	for (unsigned n = 4 + (x >> 28); n; n--) {
		x ^= x << 13;
		x ^= x >> 17;
		x ^= x << 5;
		if (x & 0x300)
			total += x;
	}
}

static SEPARATE void leaf(unsigned x)
{
	total ^= x;
}

static SEPARATE void tail_caller(unsigned x)
{
	total += 1;
	leaf(x >> 3);
}

static SEPARATE void even(unsigned x)
{
	total -= x;
}

static SEPARATE void odd(unsigned x)
{
	leaf(x);
	total += 3;
}

static SEPARATE void recurse(unsigned depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		recurse(depth - 1);
	total += depth;
}

static void (*volatile const indirect[])(unsigned) = { even, odd };

static SEPARATE void step(unsigned x)
{
	hot(x);
	indirect[x >> 16 & 1](x);
	if (x >> 17 & 1)
		tail_caller(x);
	if (!(x >> 20 & 7))
		recurse(x >> 24 & 3);
	total += 1;
}

/* No two repeats are alike, so trace from an earlier lap of a ring cannot pass for the last. */
static SEPARATE void walk(unsigned repeat, unsigned x)
{
	for (unsigned i = 0; i < repeat * STEPS; i++) {
		x = x * 1103515245 + 12345;
		step(x);
	}
}

static unsigned number(const char *text)
{
	unsigned value = 0;

	for (; *text; text++)
		value = value * 10 + (unsigned)(*text - '0');
	return value;
}

static void pause_if_asked(void)
{
	char byte = '\n';

	if (system_call(4, (long)&byte, 1, 0, 0, 0, SYS_WRITE) == 1)
		system_call(3, (long)&byte, 1, 0, 0, 0, SYS_READ);
}

static int copy_input(void)
{
	const long seek_end = 2, prot_read = 1, map_private = 2;
	long size = system_call(0, 0, seek_end, 0, 0, 0, SYS_LSEEK);

	if (size <= 0)
		return 0;

	long data = system_call(0, size, prot_read, map_private, 0, 0, SYS_MMAP);
	return system_call(1, data, size, 0, 0, 0, SYS_WRITE) == size ? 0 : -1;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	pause_if_asked();
	walk(number(argv[1]), number(argv[2]));
	if (copy_input() < 0)
		return 1;
	pause_if_asked();
	return 0;
}
