#include "runtime/live_names.h"

#include <pthread.h>

#include "symbols/code.h"

#define CACHE_SIZE (16 * MIB)

struct live_names {
	pthread_mutex_t lock;
	struct symbolizer *symbolizer;
};

int live_names_new(struct live_names **ret)
{
	AUTO(symbolizer_free) struct symbolizer *symbolizer = symbolizer_new_live();

	*ret = symbolizer ? malloc(sizeof(**ret)) : NULL;
	if (!*ret)
		return -ENOMEM;
	**ret = (struct live_names){ PTHREAD_MUTEX_INITIALIZER, MOVE(symbolizer) };
	return 0;
}

void live_names_free(struct live_names *names)
{
	if (names)
		symbolizer_free(names->symbolizer);
	free(names);
}

struct symbolizer *live_names_acquire(struct live_names *names)
{
	pthread_mutex_lock(&names->lock);
	symbolizer_trim(names->symbolizer, CACHE_SIZE);
	return names->symbolizer;
}

void live_names_release(struct live_names *names)
{
	symbolizer_forget_code(names->symbolizer);
	pthread_mutex_unlock(&names->lock);
}
