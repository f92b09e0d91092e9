/* Where symbols come from, and the checks that they belong to the code that ran. */
#include <inttypes.h>

#include "base/file.h"
#include "symbols/cache.h"

static const char *mismatch(const struct symbolizer *symbolizer, const struct image *image,
			    const struct elf_file *file)
{
	struct image_identity found = elf_file_identity(file);
	const struct image_identity *wanted = &image->identity;

	if (wanted->build_id.size)
		return build_id_equal(&wanted->build_id, &found.build_id)
			       ? NULL
			       : "the file has another build id than the one that ran";
	if (symbolizer->capture && !elf_file_suits(file, symbolizer->capture->host.architecture))
		return "the file here is for another architecture";
	/* Whoever gives --symfs vouches for the copies in it. */
	if (wanted->inode && !same_inode(wanted->inode, found.inode) && !symbolizer->symfs)
		return "the file is not the one that ran";
	return NULL;
}

static struct elf_file *try_path(const struct symbolizer *symbolizer, const char *path,
				 const struct image *image, char problem[PROBLEM_SIZE])
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	int r = elf_file_open(path, &file);

	if (r < 0) {
		if (r != -ENOENT && r != -EPERM && r != -ESRCH)
			text_copy(problem, PROBLEM_SIZE,
				  r == -ENOEXEC ? "not an ELF file" : strerror(-r));
		return NULL;
	}

	const char *difference = mismatch(symbolizer, image, file);

	text_copy(problem, PROBLEM_SIZE, difference ? difference : "");
	return difference ? NULL : MOVE(file);
}

struct elf_file *open_image_file(const struct symbolizer *symbolizer,
				 const struct location *location, char problem[PROBLEM_SIZE])
{
	const struct mapping *mapping = location->mapping;
	const struct image *image = mapping->image;

	text_copy(problem, PROBLEM_SIZE, "file not found");
	if (symbolizer->mode == SYMBOLS_FOR_FILE)
		return try_path(
			symbolizer,
			PATH("%s%s", symbolizer->symfs ? symbolizer->symfs : "", image->path),
			image, problem);

	/* The process's own root serves a container, and map_files a file that was deleted. */
	struct elf_file *file = try_path(
		symbolizer, PATH("/proc/%d/root%s", location->pid, image->path), image, problem);

	if (!file)
		file = try_path(symbolizer, image->path, image, problem);
	if (!file)
		file = try_path(symbolizer,
				PATH("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, location->pid,
				     mapping->start, mapping->end),
				image, problem);
	return file;
}

void load_file_symbols(const struct symbolizer *symbolizer, const struct location *location,
		       struct image_symbols *entry)
{
	AUTO(elf_file_free)
	struct elf_file *file = open_image_file(symbolizer, location, entry->problem);

	if (!file)
		return;
	entry->layout = elf_file_layout(file);

	int r = elf_file_read_symbols(file, &entry->table);

	if (r < 0)
		symbol_table_clear(&entry->table);
	if (!entry->table.symbols.count)
		TEXT_COPY(entry->problem, r < 0 ? strerror(-r) : "the file has no symbols");
}

static const struct mapping *kernel_mapping(const struct capture *capture)
{
	if (capture && capture->timeline->kernel)
		VEC_FOREACH (mapping, &capture->timeline->kernel->mappings)
			if (mapping->image->kind == IMAGE_KERNEL)
				return mapping;
	return NULL;
}

static bool is_running_kernel(const struct mapping *mapping, const struct kernel_text *text)
{
	struct build_id running = kernel_build_id();
	const struct build_id *recorded = &mapping->image->identity.build_id;

	if (recorded->size && running.size)
		return build_id_equal(recorded, &running);
	/* Without a build id, only the same release at the same address will do. */
	return mapping->offset == text->text || mapping->offset == text->stext;
}

static bool same_release(const struct capture *capture)
{
	char release[sizeof(capture->host.kernel)];

	return file_read_line("/proc/sys/kernel/osrelease", release, sizeof(release)) == 0 &&
	       text_equal(release, capture->host.kernel);
}

/* The mapping's name ends in a symbol, and its offset is where that symbol was. */
static uint64_t kernel_shift(const struct mapping *mapping, const struct kernel_text *text)
{
	const char *landmark = text_after(mapping->image->path, KERNEL_MAP_NAME);
	uint64_t now = text_equal(landmark, "_stext") ? text->stext : text->text;

	return now && mapping->offset ? now - mapping->offset : 0;
}

static const char *read_kernel_symbols(struct symbolizer *symbolizer)
{
	static const char other_kernel[] =
		"recorded on another kernel; give its /proc/kallsyms with --kallsyms";
	const struct mapping *mapping = kernel_mapping(symbolizer->capture);
	bool must_prove = symbolizer->mode == SYMBOLS_FOR_FILE && !symbolizer->kallsyms;
	struct kernel_text text;

	if (must_prove && (!mapping || !same_release(symbolizer->capture)))
		return other_kernel;

	int r = kallsyms_read(symbolizer->kallsyms ? symbolizer->kallsyms : "/proc/kallsyms",
			      &symbolizer->kernel.table, &text);

	if (r < 0)
		return strerror(-r);
	if (!symbolizer->kernel.table.symbols.count)
		return "kallsyms shows no addresses; reading them needs CAP_SYSLOG and "
		       "kernel.kptr_restrict below 2";
	if (must_prove && !is_running_kernel(mapping, &text))
		return other_kernel;
	symbolizer->kernel_shift = mapping ? kernel_shift(mapping, &text) : 0;
	return NULL;
}

void load_kernel_symbols(struct symbolizer *symbolizer)
{
	symbolizer->modules_fingerprint = kernel_modules_fingerprint();
	symbolizer->kernel_read = true;

	const char *problem = read_kernel_symbols(symbolizer);

	TEXT_COPY(symbolizer->kernel.problem, problem ? problem : "");
	if (problem)
		symbol_table_clear(&symbolizer->kernel.table);
}
