/* Where symbols come from, and the checks that they belong to the code that ran. */
#include <inttypes.h>

#include "base/file.h"
#include "symbols/cache.h"
#include "symbols/elf_file.h"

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
	if (wanted->inode && wanted->inode != found.inode && !symbolizer->symfs)
		return "the file is not the one that ran";
	return NULL;
}

/* Returns true when there is no use in looking elsewhere. */
static bool try_path(const struct symbolizer *symbolizer, const char *path,
		     struct image_symbols *entry)
{
	AUTO(elf_file_free) struct elf_file *file = NULL;
	int r = elf_file_open(path, &file);

	if (r < 0) {
		if (r != -ENOENT && r != -EPERM && r != -ESRCH)
			TEXT_COPY(entry->problem, r == -ENOEXEC ? "not an ELF file" : strerror(-r));
		return false;
	}

	const char *problem = mismatch(symbolizer, entry->image, file);

	if (problem) {
		TEXT_COPY(entry->problem, problem);
		return false;
	}
	r = elf_file_read_symbols(file, &entry->table);
	if (r < 0)
		symbol_table_clear(&entry->table);
	problem = entry->table.symbols.count ? "" : "the file has no symbols";
	TEXT_COPY(entry->problem, r < 0 ? strerror(-r) : problem);
	return true;
}

void load_file_symbols(const struct symbolizer *symbolizer, const struct location *location,
		       struct image_symbols *entry)
{
	const struct mapping *mapping = location->mapping;
	const char *path = entry->image->path;

	TEXT_COPY(entry->problem, "file not found");
	if (symbolizer->mode == SYMBOLS_FOR_FILE) {
		try_path(symbolizer, PATH("%s%s", symbolizer->symfs ? symbolizer->symfs : "", path),
			 entry);
		return;
	}
	/* The process's own root serves a container, and map_files a file that was deleted. */
	if (!try_path(symbolizer, PATH("/proc/%d/root%s", location->pid, path), entry) &&
	    !try_path(symbolizer, path, entry))
		try_path(symbolizer,
			 PATH("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, location->pid,
			      mapping->start, mapping->end),
			 entry);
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
