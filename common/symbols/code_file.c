/*
 * The code pages that a snapshot keeps. All numbers are little-endian, and a text is a 32-bit
 * size followed by that many bytes, the last of them NUL.
 *
 *   file:  "ARMTCODE", u32 version, u32 count of images, the images
 *   image: text path, text problem, u32 in kernel, u32 major, u32 minor, u64 inode,
 *          u32 size and the bytes of the build id, u32 count of pages, the pages
 *   page:  u64 offset (in the kernel, address), u32 size, the bytes
 */
#include "base/cursor.h"
#include "base/file.h"
#include "symbols/cache.h"
#include "symbols/code.h"

#define MAGIC "ARMTCODE"
#define MAGIC_SIZE 8
#define VERSION 1
#define MAX_FILE_SIZE GIB

static int put_number(byte_buffer *out, uint64_t value, size_t size)
{
	return buffer_append(out, &value, size);
}

static int put_sized(byte_buffer *out, const void *bytes, size_t size)
{
	TRY(put_number(out, size, 4));
	return buffer_append(out, bytes, size);
}

static int put_image(byte_buffer *out, const struct image_code *entry)
{
	const struct image *image = entry->image;

	TRY(put_sized(out, image->path, strlen(image->path) + 1));
	TRY(put_sized(out, entry->problem, strlen(entry->problem) + 1));
	TRY(put_number(out, image_in_kernel(image), 4));
	TRY(put_number(out, image->identity.major, 4));
	TRY(put_number(out, image->identity.minor, 4));
	TRY(put_number(out, image->identity.inode, 8));
	TRY(put_sized(out, image->identity.build_id.bytes, image->identity.build_id.size));
	TRY(put_number(out, entry->pages.count, 4));
	MAP_FOREACH (slot, &entry->pages) {
		const struct code_page *page = slot->pointer;

		TRY(put_number(out, slot->key.a, 8));
		TRY(put_sized(out, page->bytes, page->size));
	}
	return 0;
}

int symbolizer_write_code(const struct symbolizer *symbolizer, int fd)
{
	SCOPED(buffer_clear) byte_buffer out = { 0 };

	TRY(buffer_append(&out, MAGIC, MAGIC_SIZE));
	TRY(put_number(&out, VERSION, 4));
	TRY(put_number(&out, symbolizer->code.images.count, 4));
	MAP_FOREACH (slot, &symbolizer->code.images)
		TRY(put_image(&out, slot->pointer));
	return file_write(fd, out.items, out.count);
}

static int take_pages(struct cursor *in, struct image_code *entry)
{
	for (uint32_t left = cursor_u32(in); left; left--) {
		uint64_t offset = cursor_u64(in);
		uint32_t size = cursor_u32(in);
		const uint8_t *bytes = cursor_take(in, size);

		if (in->overrun || size > CODE_PAGE_SIZE)
			return -EBADMSG;
		if (!image_code_add(entry, offset, bytes, size))
			return -ENOMEM;
	}
	return in->overrun ? -EBADMSG : 0;
}

static int take_image(struct cursor *in, struct code_cache *cache)
{
	const char *path = cursor_text(in, cursor_u32(in));
	const char *problem = cursor_text(in, cursor_u32(in));
	bool in_kernel = cursor_u32(in);
	struct image_identity identity = { 0 };

	identity.major = cursor_u32(in);
	identity.minor = cursor_u32(in);
	identity.inode = cursor_u64(in);

	uint32_t id_size = cursor_u32(in);
	const uint8_t *id = cursor_take(in, id_size);

	if (in->overrun)
		return -EBADMSG;
	identity.build_id = build_id_from(id, id_size);

	AUTO(image_unref) struct image *image = image_new(path, in_kernel, &identity);
	struct image_code *entry = image ? code_cache_entry(cache, image) : NULL;

	if (!entry)
		return -ENOMEM;
	TEXT_COPY(entry->problem, problem);
	return take_pages(in, entry);
}

static int take_file(struct cursor in, struct code_cache *cache, struct error *error)
{
	const uint8_t *magic = cursor_take(&in, MAGIC_SIZE);
	uint32_t version = cursor_u32(&in);
	uint32_t images = cursor_u32(&in);

	if (in.overrun || memcmp(magic, MAGIC, MAGIC_SIZE) != 0)
		return FAIL(error, -EBADMSG, "not a file of code pages");
	if (version != VERSION)
		return FAIL(error, -EBADMSG, "it is of version %u, and this armtrace reads %d",
			    version, VERSION);
	while (images--) {
		int r = take_image(&in, cache);

		if (r < 0)
			return r == -EBADMSG ? FAIL(error, r, "it is cut off or damaged") : r;
	}
	return 0;
}

int symbolizer_read_code(struct symbolizer *saved, const char *path, struct error *error)
{
	SCOPED(buffer_clear) byte_buffer content = { 0 };
	int r = file_read_all(path, MAX_FILE_SIZE, &content);

	if (r >= 0)
		r = take_file(cursor_over(content.items, content.count), &saved->code, error);
	if (r < 0)
		error_prefix(error, r, "%s", path);
	return r;
}
