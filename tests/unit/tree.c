#include "tree.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

#include "unit.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

static int remove_all(const char *path)
{
	return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

int tree_setup(void **state)
{
	*state = strdup("/tmp/armtrace-test-XXXXXX");
	return *state && mkdtemp(*state) ? 0 : -1;
}

int tree_teardown(void **state)
{
	AUTO(free) char *root = *state;

	return remove_all(root);
}

static struct path make_way(const char *root, const char *path)
{
	struct path whole = path_format("%s/%s", root, path);

	for (char *slash = whole.text + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		assert_true(mkdir(whole.text, 0700) == 0 || errno == EEXIST);
		*slash = '/';
	}
	unlink(whole.text);
	return whole;
}

void tree_write(const char *root, const char *path, const void *data, size_t size)
{
	SCOPED(fd_close) int fd = creat(make_way(root, path).text, 0600);

	assert_ok(file_write(fd, data, size));
}

static void apply_line(const char *root, char *line)
{
	const char *path = strsep(&line, " ");

	if (!line) {
		assert_ok(remove_all(PATH("%s/%s", root, path)));
	} else if (text_after(line, "-> ")) {
		assert_ok(symlink(text_after(line, "-> "), make_way(root, path).text));
	} else {
		struct path text = path_format("%s\n", line + strspn(line, "= "));

		for (char *bar = text.text; (bar = strchr(bar, '|'));)
			*bar = '\n';
		tree_write(root, path, text.text, strlen(text.text));
	}
}

void tree_apply(const char *root, const char *description)
{
	AUTO(free) char *copy = strdup(description);

	assert_non_null(copy);
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
		if (line[0] && line[0] != '#')
			apply_line(root, line);
}

void tree_load_host(const char *root, const char *name, const char *changes)
{
	SCOPED(buffer_clear) byte_buffer description = { 0 };

	assert_ok(remove_all(root));
	assert_ok(mkdir(root, 0700));
	assert_ok(file_read_all(PATH(SOURCE_ROOT "/tests/data/hosts/%s.txt", name), MIB,
				&description));
	tree_apply(root, (const char *)description.items);
	tree_apply(root, changes);
}
