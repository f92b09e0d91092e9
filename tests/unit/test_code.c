/* Code bytes: where they come from, and the pages that a snapshot keeps. */
#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include "symbols/code.h"
#include "tree.h"
#include "unit.h"

#define START UINT64_C(0xaaaa00000000)
#define KERNEL_START UINT64_C(0xffff800008000000)
#define FILE_SIZE (3 * CODE_PAGE_SIZE + 100)

/* One segment, from the second page on. Each page is filled with its number. */
static void write_elf(const char *root, const char *path, uint16_t type, uint64_t address)
{
	uint8_t bytes[FILE_SIZE];
	Elf64_Ehdr header = { .e_ident = "\177ELF\2\1\1",
			      .e_type = type,
			      .e_machine = EM_AARCH64,
			      .e_version = EV_CURRENT,
			      .e_phoff = sizeof(header),
			      .e_ehsize = sizeof(header),
			      .e_phentsize = sizeof(Elf64_Phdr),
			      .e_phnum = 1 };
	Elf64_Phdr segment = { .p_type = PT_LOAD,
			       .p_flags = PF_R | PF_X,
			       .p_offset = CODE_PAGE_SIZE,
			       .p_vaddr = address,
			       .p_filesz = FILE_SIZE - CODE_PAGE_SIZE };

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i / CODE_PAGE_SIZE);
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), &segment, sizeof(segment));
	tree_write(root, path, bytes, sizeof(bytes));
}

static struct code code_in(struct symbolizer *symbolizer, struct image *image, uint64_t distance)
{
	struct mapping mapping = {
		.start = START, .end = START + MIB, .offset = CODE_PAGE_SIZE, .image = image
	};

	return symbolizer_code(symbolizer,
			       &(struct location){ START + distance, &mapping, getpid() });
}

static void assert_code(struct code code, size_t size, uint8_t page)
{
	assert_null(code.problem);
	assert_int_equal(code.size, size);
	assert_true(code.bytes[0] == page && code.bytes[size - 1] == page);
}

static void save(const struct symbolizer *symbolizer, const char *path)
{
	SCOPED(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_ok(symbolizer_write_code(symbolizer, fd));
}

static void bytes_are_found_by_the_offset_in_the_file(void **state)
{
	AUTO(symbolizer_free) struct symbolizer *live = symbolizer_new_live();
	AUTO(image_unref)
	struct image *image = image_new(PATH("%s/a", (char *)*state), false, NULL);

	write_elf(*state, "a", ET_DYN, 0);
	assert_code(code_in(live, image, 8), CODE_PAGE_SIZE - 8, 1);
	assert_code(code_in(live, image, 8 * KIB + 4), 96, 3);
	assert_contains(code_in(live, image, 8 * KIB + 100).problem, "no code at that address");
}

static void another_file_at_the_path_gives_no_code(void **state)
{
	AUTO(symbolizer_free) struct symbolizer *live = symbolizer_new_live();
	struct image_identity identity = { .build_id = { 1, { 7 } } };
	AUTO(image_unref)
	struct image *image = image_new(PATH("%s/a", (char *)*state), false, &identity);

	write_elf(*state, "a", ET_DYN, 0);
	assert_int_equal(code_in(live, image, 0).size, 0);
	assert_contains(code_in(live, image, 0).problem, "another build id");
}

static void kernel_code_is_found_by_its_address(void **state)
{
	AUTO(capture_free) struct capture *capture = capture_new(SOURCE_ETM);
	AUTO(symbolizer_free)
	struct symbolizer *with = symbolizer_new_for_file(capture, *state, NULL);
	AUTO(symbolizer_free)
	struct symbolizer *without = symbolizer_new_for_file(capture, NULL, NULL);
	struct location inside = { .address = KERNEL_START + CODE_PAGE_SIZE + 4 };

	write_elf(*state, "proc/kcore", ET_CORE, KERNEL_START);
	assert_code(symbolizer_code(with, &inside), CODE_PAGE_SIZE - 4, 2);
	assert_int_equal(
		symbolizer_code(with, &(struct location){ .address = KERNEL_START - 4 }).size, 0);
	assert_contains(symbolizer_code(without, &inside).problem, "proc/kcore under --symfs");
}

TEST(the_vdso_is_our_own)
{
	if (!getauxval(AT_SYSINFO_EHDR))
		skip();

	AUTO(symbolizer_free) struct symbolizer *live = symbolizer_new_live();
	AUTO(image_unref) struct image *vdso = image_new("[vdso]", false, NULL);
	AUTO(image_unref) struct image *anonymous = image_new("//anon", false, NULL);

	assert_memory_equal(code_in(live, vdso, 0).bytes, ELFMAG, SELFMAG);
	assert_int_equal(code_in(live, vdso, MIB - 4).size, 0);
	assert_contains(code_in(live, anonymous, 0).problem, "no file holds");
}

static void only_pages_that_were_read_are_kept(void **state)
{
	const char *root = *state;
	AUTO(symbolizer_free) struct symbolizer *live = symbolizer_new_live();
	AUTO(symbolizer_free) struct symbolizer *saved = symbolizer_new_saved();
	AUTO(image_unref) struct image *image = image_new(PATH("%s/a", root), false, NULL);
	AUTO(image_unref) struct image *absent = image_new(PATH("%s/b", root), false, NULL);

	write_elf(root, "a", ET_DYN, 0);
	code_in(live, image, 0);
	code_in(live, image, 8 * KIB);
	code_in(live, absent, 0);
	save(live, PATH("%s/code", root));
	tree_apply(root, "a");
	assert_ok(symbolizer_read_code(saved, PATH("%s/code", root), NULL));
	assert_code(code_in(saved, image, 16), CODE_PAGE_SIZE - 16, 1);
	assert_code(code_in(saved, image, 8 * KIB), 100, 3);
	assert_contains(code_in(saved, image, 4 * KIB).problem, "was not kept");
	assert_string_equal(code_in(saved, absent, 0).problem, "file not found");
}

static void assert_refused(const char *root, const void *bytes, size_t size, const char *why)
{
	AUTO(symbolizer_free) struct symbolizer *saved = symbolizer_new_saved();
	struct error error = { 0 };

	tree_write(root, "bad", bytes, size);
	assert_int_equal(symbolizer_read_code(saved, PATH("%s/bad", root), &error), -EBADMSG);
	assert_contains(error.message, why);
}

static void a_cut_or_newer_file_is_refused(void **state)
{
	const char *root = *state;
	const size_t header_size = 16;
	AUTO(symbolizer_free) struct symbolizer *live = symbolizer_new_live();
	AUTO(image_unref) struct image *image = image_new(PATH("%s/a", root), false, NULL);
	SCOPED(buffer_clear) byte_buffer whole = { 0 };

	write_elf(root, "a", ET_DYN, 0);
	code_in(live, image, 8 * KIB);
	save(live, PATH("%s/code", root));
	assert_ok(file_read_all(PATH("%s/code", root), MIB, &whole));
	for (size_t size = 1; size < whole.count; size++)
		assert_refused(root, whole.items, size,
			       size < header_size ? "not a file of code pages" : "cut off");
	whole.items[8] = 2;
	assert_refused(root, whole.items, whole.count, "version 2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		tree_test(bytes_are_found_by_the_offset_in_the_file),
		tree_test(another_file_at_the_path_gives_no_code),
		tree_test(kernel_code_is_found_by_its_address),
		cmocka_unit_test(the_vdso_is_our_own),
		tree_test(only_pages_that_were_read_are_kept),
		tree_test(a_cut_or_newer_file_is_refused),
	};

	return cmocka_run_group_tests_name("code", tests, NULL, NULL);
}
