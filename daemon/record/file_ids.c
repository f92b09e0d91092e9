#include "record/file_ids.h"

#include <sys/stat.h>

#include "base/file.h"
#include "symbols/elf_file.h"

#define MAX_KNOWN_FILES 8192

struct known_file {
	uint64_t version;
	struct build_id build_id;
};

void file_ids_clear(struct file_ids *ids)
{
	MAP_FOREACH (slot, &ids->known)
		free(slot->pointer);
	map_clear(&ids->known);
}

static struct known_file *known_file(struct file_ids *ids, const struct stat *status)
{
	if (ids->known.count >= MAX_KNOWN_FILES)
		file_ids_clear(ids);
	return map_object(&ids->known, KEY(status->st_dev, status->st_ino),
			  sizeof(struct known_file));
}

/* False if the path does not lead to the file that was mapped. */
static bool identify_at(struct file_ids *ids, const char *path, struct image_identity *identity)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	struct stat status;

	if (stat(path, &status) < 0 || !same_inode(status.st_ino, identity->inode))
		return false;

	struct known_file *known = known_file(ids, &status);

	if (known && known->version != file_version(&status)) {
		*known = (struct known_file){ .version = file_version(&status) };
		if (elf_file_open(path, &file) == 0 &&
		    elf_file_identity(file).inode == status.st_ino)
			known->build_id = elf_file_identity(file).build_id;
	}
	if (known && known->build_id.size)
		*identity = (struct image_identity){ .build_id = known->build_id };
	return true;
}

void file_ids_identify(void *file_ids, int32_t pid, const char *path,
		       struct image_identity *identity)
{
	if (identity->inode && !identify_at(file_ids, PATH("/proc/%d/root%s", pid, path), identity))
		identify_at(file_ids, path, identity);
}
