/* An event's AUX pages, as the sinks write to them. */
#include <linux/slab.h>

#include "model.h"

struct ring *ring_new(struct perf_event *event, void **pages, int n_pages, bool overwrite)
{
	struct ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL);
	struct task_struct *owner;

	if (!ring)
		return NULL;
	ring->pages = pages;
	ring->size = (size_t)n_pages * PAGE_SIZE;
	ring->overwrite = overwrite;
	rcu_read_lock();
	owner = READ_ONCE(event->owner);
	ring->owner = owner ? task_pid_nr(owner) : 0;
	rcu_read_unlock();
	return ring;
}

void ring_free(void *ring)
{
	kfree(ring);
}

void ring_write(const struct ring *ring, u64 position, const u8 *data, size_t size)
{
	while (size) {
		size_t at = position % ring->size;
		size_t part = min(size, PAGE_SIZE - offset_in_page(at));

		memcpy(ring->pages[at / PAGE_SIZE] + offset_in_page(at), data, part);
		position += part;
		data += part;
		size -= part;
	}
}
