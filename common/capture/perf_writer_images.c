#include "capture/perf_writer_images.h"

const char *image_listed_path(const struct image *image)
{
	return image->kind == IMAGE_KERNEL ? KERNEL_MAP_NAME : image->path;
}

static struct map_key key_of(const struct image *image)
{
	const char *path = image_listed_path(image);
	size_t length = strlen(path);

	return KEY(hash_bytes(path, length), length);
}

static int add_image(struct path_identities *identities, const struct image *image)
{
	struct map_slot *slot = map_insert(&identities->index, key_of(image));

	if (!slot)
		return -ENOMEM;
	if (!slot->number) {
		TRY(VEC_PUSH(&identities->paths, (struct path_identity){ .image = image }));
		slot->number = identities->paths.count;
	}

	struct path_identity *known = &identities->paths.items[slot->number - 1];

	known->ambiguous |=
		!build_id_equal(&known->image->identity.build_id, &image->identity.build_id);
	return 0;
}

static int add_space(struct path_identities *identities, const struct space *space)
{
	for (size_t i = 0; space && i < space->mappings.count; i++)
		TRY(add_image(identities, space->mappings.items[i].image));
	return 0;
}

int path_identities_collect(const struct timeline *timeline, struct path_identities *identities)
{
	SCOPED(map_clear) struct map seen = { 0 };

	MAP_FOREACH (slot, &timeline->threads) {
		const struct thread *thread = slot->pointer;

		VEC_FOREACH (span, &thread->spans) {
			struct map_slot *visits = map_insert(&seen, KEY(span->process->serial, 0));

			if (!visits)
				return -ENOMEM;
			if (visits->number++ == 0)
				TRY(add_space(identities, span->process->space));
		}
	}
	return add_space(identities, timeline->kernel);
}

void path_identities_clear(struct path_identities *identities)
{
	VEC_CLEAR(&identities->paths);
	map_clear(&identities->index);
}

bool path_identities_need_inline_id(const struct path_identities *identities,
				    const struct image *image)
{
	const struct image_identity *identity = &image->identity;
	const struct map_slot *slot = map_find(&identities->index, key_of(image));
	bool has_inode = identity->inode || identity->major || identity->minor;

	return identity->build_id.size &&
	       (!has_inode || identities->paths.items[slot->number - 1].ambiguous);
}
