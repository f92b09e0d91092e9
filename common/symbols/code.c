#include "symbols/code.h"

#include <elf.h>
#include <sys/auxv.h>

#include "base/file.h"
#include "symbols/cache.h"

#define VDSO_NAME "[vdso]"
#define MAX_OPEN_FILES 64

static void close_files(struct code_cache *cache)
{
	MAP_FOREACH (slot, &cache->images) {
		struct image_code *entry = slot->pointer;

		elf_file_free(MOVE(entry->file));
	}
	cache->open_files = 0;
}

void symbolizer_forget_code(struct symbolizer *symbolizer)
{
	struct code_cache *cache = &symbolizer->code;

	close_files(cache);
	MAP_FOREACH (slot, &cache->images) {
		struct image_code *entry = slot->pointer;

		MAP_FOREACH (page, &entry->pages)
			free(page->pointer);
		map_clear(&entry->pages);
		image_unref(entry->image);
		free(entry);
	}
	map_clear(&cache->images);
	image_unref(MOVE(cache->kernel));
}

void symbolizer_move_code(struct symbolizer *from, struct symbolizer *saved)
{
	symbolizer_forget_code(saved);
	close_files(&from->code);
	saved->code = from->code;
	from->code = (struct code_cache){ 0 };
}

struct image_code *code_cache_entry(struct code_cache *cache, struct image *image)
{
	struct image_code *entry = map_object(&cache->images, image->key, sizeof(*entry));

	if (entry && !entry->image)
		entry->image = image_ref(image);
	return entry;
}

const struct code_page *image_code_add(struct image_code *entry, uint64_t offset, const void *bytes,
				       size_t size)
{
	struct code_page *page = malloc(sizeof(*page) + size);
	struct map_slot *slot = page ? map_insert(&entry->pages, KEY(offset, 0)) : NULL;

	if (!slot) {
		free(page);
		return NULL;
	}
	page->size = size;
	memcpy(page->bytes, bytes, size);
	free(slot->pointer);
	slot->pointer = page;
	return page;
}

static void open_core(const struct symbolizer *symbolizer, struct image_code *entry)
{
	bool live = symbolizer->mode == SYMBOLS_LIVE;
	int r = live || symbolizer->symfs
			? elf_file_open(PATH("%s/proc/kcore", live ? "" : symbolizer->symfs),
					&entry->file)
			: -ENOENT;

	if (r < 0 && live)
		snprintf(entry->problem, sizeof(entry->problem),
			 "cannot read /proc/kcore, which needs CAP_SYS_RAWIO: %s", strerror(-r));
	else if (r < 0)
		TEXT_COPY(entry->problem, "the kernel's code is not in the file; put a copy of "
					  "that boot's kcore at proc/kcore under --symfs");
}

static void open_vdso_copy(const struct symbolizer *symbolizer, struct image_code *entry)
{
	if (!symbolizer->symfs ||
	    elf_file_open(PATH("%s/" VDSO_NAME, symbolizer->symfs), &entry->file) < 0)
		TEXT_COPY(entry->problem, "file not found");
}

static void open_file(struct symbolizer *symbolizer, const struct location *location,
		      struct image_code *entry)
{
	if (symbolizer->code.open_files >= MAX_OPEN_FILES)
		close_files(&symbolizer->code);
	entry->problem[0] = '\0';
	if (entry->image->kind == IMAGE_KERNEL)
		open_core(symbolizer, entry);
	else if (entry->image->kind == IMAGE_FILE)
		entry->file = open_image_file(symbolizer, location, entry->problem);
	else
		open_vdso_copy(symbolizer, entry);
	symbolizer->code.open_files += entry->file != NULL;
	entry->failures += !entry->file;
	entry->failed_pid = location->pid;
}

static bool worth_opening(const struct symbolizer *symbolizer, const struct image_code *entry,
			  int32_t pid)
{
	bool sought_by_pid = symbolizer->mode == SYMBOLS_LIVE && entry->image->kind == IMAGE_FILE;

	if (entry->file)
		return false;
	return !entry->problem[0] ||
	       (sought_by_pid && entry->failed_pid != pid && entry->failures < MAX_ATTEMPTS);
}

/* Every 64-bit process has the same vDSO. Its section headers are the last of it. */
static size_t read_own_vdso(uint64_t offset, uint8_t *to)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives its address as a number.
	const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!vdso || vdso->e_ident[EI_CLASS] != ELFCLASS64 ||
	    offset >= vdso->e_shoff + (uint64_t)vdso->e_shnum * vdso->e_shentsize)
		return 0;
	memcpy(to, (const uint8_t *)vdso + offset, CODE_PAGE_SIZE);
	return CODE_PAGE_SIZE;
}

/* Negative if there is nothing to read from, which may change with the process. */
static ssize_t read_page(struct symbolizer *symbolizer, const struct location *location,
			 struct image_code *entry, uint64_t offset, uint8_t *to)
{
	enum image_kind kind = entry->image->kind;

	if (kind == IMAGE_MEMORY && symbolizer->mode == SYMBOLS_LIVE)
		return (ssize_t)read_own_vdso(offset, to);
	if (worth_opening(symbolizer, entry, location->pid))
		open_file(symbolizer, location, entry);
	if (!entry->file)
		return -ENOENT;

	ssize_t size = kind == IMAGE_KERNEL
			       ? elf_file_read_memory(entry->file, offset, to, CODE_PAGE_SIZE)
			       : elf_file_read(entry->file, offset, to, CODE_PAGE_SIZE);

	return MAX_OF(size, 0);
}

static const struct code_page *find_page(struct symbolizer *symbolizer,
					 const struct location *location, struct image_code *entry,
					 uint64_t offset)
{
	const struct map_slot *slot = map_find(&entry->pages, KEY(offset, 0));
	uint8_t bytes[CODE_PAGE_SIZE];

	if (slot || symbolizer->mode == SYMBOLS_SAVED)
		return slot ? slot->pointer : NULL;

	ssize_t size = read_page(symbolizer, location, entry, offset, bytes);

	return size < 0 ? NULL : image_code_add(entry, offset, bytes, (size_t)size);
}

static struct code code_at(struct symbolizer *symbolizer, const struct location *location,
			   struct image *image, uint64_t offset, uint64_t limit)
{
	struct image_code *entry = image ? code_cache_entry(&symbolizer->code, image) : NULL;
	size_t within = offset % CODE_PAGE_SIZE;

	if (!entry)
		return (struct code){ .problem = strerror(ENOMEM) };

	const struct code_page *page = find_page(symbolizer, location, entry, offset - within);

	if (!page)
		return (struct code){ .problem = entry->problem[0] ? entry->problem
								   : "its code was not kept" };
	if (within >= page->size)
		return (struct code){ .problem = "the image has no code at that address" };
	return (struct code){ page->bytes + within, MIN_OF(page->size - within, limit), NULL };
}

/* Modules and generated code are in kcore too, so all of the kernel is one image here. */
static struct code kernel_code(struct symbolizer *symbolizer, const struct location *location)
{
	if (!symbolizer->code.kernel)
		symbolizer->code.kernel = image_new(KERNEL_MAP_NAME, true, NULL);
	return code_at(symbolizer, location, symbolizer->code.kernel, location->address,
		       CODE_PAGE_SIZE);
}

struct code symbolizer_code(struct symbolizer *symbolizer, const struct location *location)
{
	const struct mapping *mapping = location->mapping;

	if (mapping ? image_in_kernel(mapping->image) : location->address >> 63)
		return kernel_code(symbolizer, location);
	if (!mapping)
		return (struct code){ .problem = "no mapping is known at that address" };
	/* A 32-bit process has another vDSO, which we cannot see. */
	if (mapping->image->kind == IMAGE_MEMORY &&
	    (!text_equal(mapping->image->path, VDSO_NAME) || mapping->start <= UINT32_MAX))
		return (struct code){ .problem = "no file holds this code" };

	uint64_t in_file = mapping->image->kind == IMAGE_FILE ? mapping->offset : 0;

	return code_at(symbolizer, location, mapping->image,
		       location->address - mapping->start + in_file,
		       mapping->end - location->address);
}
