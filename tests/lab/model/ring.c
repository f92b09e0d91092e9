/*
 * Follows each AUX ring's write position from the hardware's side. The bytes that the driver
 * passes over when it programs PMBPTR are its padding, which no perf record reports.
 */
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "model.h"

struct ring {
	struct list_head link;
	u64 base, size;
	u64 offset;
};

static LIST_HEAD(rings);
static DEFINE_RAW_SPINLOCK(rings_lock);

void *ring_map(struct page **pages, unsigned int n_pages, unsigned long flags, pgprot_t prot)
{
	struct ring *ring = kzalloc(sizeof(*ring), GFP_KERNEL);
	void *base = ring ? vmap(pages, n_pages, flags, prot) : NULL;
	unsigned long irqs;

	if (!base) {
		kfree(ring);
		return NULL;
	}
	ring->base = (u64)base;
	ring->size = (u64)n_pages * PAGE_SIZE;

	raw_spin_lock_irqsave(&rings_lock, irqs);
	list_add(&ring->link, &rings);
	raw_spin_unlock_irqrestore(&rings_lock, irqs);
	return base;
}

void ring_unmap(const void *base)
{
	struct ring *ring = ring_find((u64)base);
	unsigned long irqs;

	raw_spin_lock_irqsave(&rings_lock, irqs);
	list_del(&ring->link);
	raw_spin_unlock_irqrestore(&rings_lock, irqs);
	kfree(ring);
	vunmap(base);
}

struct ring *ring_find(u64 address)
{
	struct ring *ring, *found = NULL;
	unsigned long irqs;

	raw_spin_lock_irqsave(&rings_lock, irqs);
	list_for_each_entry (ring, &rings, link) {
		if (address - ring->base < ring->size)
			found = ring;
	}
	raw_spin_unlock_irqrestore(&rings_lock, irqs);
	return found;
}

u64 ring_advance(struct ring *ring, u64 address)
{
	u64 offset = (address - ring->base) % ring->size;
	u64 distance = (offset + ring->size - ring->offset) % ring->size;

	ring->offset = offset;
	return distance;
}
