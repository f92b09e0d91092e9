#include "host/kernel.h"

#include <fcntl.h>
#include <zlib.h>

#include "base/file.h"

#define BLANKS " \t"

DEFINE_AUTO(gzFile, gzclose)

struct line host_line(const char *root, const char *path)
{
	struct line line;

	if (file_read_line(PATH("%s%s", root, path), line.text, sizeof(line.text)) < 0)
		line.text[0] = '\0';
	return line;
}

struct line proc_field(const char *root, const char *file, const char *name)
{
	AUTO(fclose) FILE *stream = fopen(PATH("%s/proc/%s", root, file), "re");
	struct line line, value = { "" };

	while (stream && fgets(line.text, sizeof(line.text), stream)) {
		const char *rest = text_after(line.text, name);
		size_t gap = rest ? strspn(rest, BLANKS ":") : 0;

		if (gap) {
			TEXT_COPY(value.text, rest + gap);
			value.text[strcspn(value.text, "\n")] = '\0';
			break;
		}
	}
	return value;
}

bool has_word(const char *text, const char *word)
{
	for (size_t length; *text; text += length + strspn(text + length, BLANKS)) {
		length = strcspn(text, BLANKS);
		if (length == strlen(word) && text_after(text, word))
			return true;
	}
	return false;
}

struct line kernel_architecture(const char *root)
{
	struct line name = host_line(root, "/proc/sys/kernel/arch");

	/* That file came with Linux 6.1. */
	if (!name.text[0] && text_equal(proc_field(root, "cpuinfo", "CPU architecture").text, "8"))
		return (struct line){ "aarch64" };
	return name;
}

struct line kernel_release(const char *root)
{
	return host_line(root, "/proc/sys/kernel/osrelease");
}

bool kernel_argument(const char *root, const char *name, struct line *value)
{
	struct line arguments = host_line(root, "/proc/cmdline");
	char *rest = arguments.text;
	bool found = false;

	/* What follows "--" is for init. */
	for (char *word; (word = strsep(&rest, BLANKS)) && !text_equal(word, "--");) {
		if (!text_equal(strsep(&word, "="), name))
			continue;
		found = true;
		if (value)
			TEXT_COPY(value->text, word ? word : "");
	}
	return found;
}

/* zlib reads plain files too. */
static gzFile open_configuration(const char *root)
{
	struct line release = kernel_release(root);
	gzFile file = gzopen(PATH("%s/proc/config.gz", root), "re");

	if (!file)
		file = gzopen(PATH("%s/boot/config-%s", root, release.text), "re");
	if (!file)
		file = gzopen(PATH("%s/lib/modules/%s/config", root, release.text), "re");
	return file;
}

enum kernel_option kernel_option(const char *root, const char *name)
{
	AUTO(gzclose) gzFile file = open_configuration(root);
	char line[256];

	if (!file)
		return OPTION_UNKNOWN;
	while (gzgets(file, line, sizeof(line))) {
		const char *rest = text_after(line, name);

		if (rest && text_after(rest, "=y"))
			return OPTION_ON;
		if (rest && text_after(rest, "=m"))
			return OPTION_MODULE;
	}
	return OPTION_OFF;
}

static struct path module_list_path(const char *root, const char *list)
{
	return path_format("%s/lib/modules/%s/%s", root, kernel_release(root).text, list);
}

static bool module_is_listed(const char *root, const char *list, const char *name)
{
	AUTO(fclose) FILE *stream = fopen(module_list_path(root, list).text, "re");
	struct path file_name = path_format("/%s.ko", name);
	struct line line;

	while (stream && fgets(line.text, sizeof(line.text), stream))
		if (strstr(line.text, file_name.text))
			return true;
	return false;
}

/* A running module has _ wherever its file's name has -. */
static bool module_is_loaded(const char *root, const char *name)
{
	char running[64];

	TEXT_COPY(running, name);
	for (char *dash = running; (dash = strchr(dash, '-'));)
		*dash = '_';
	return file_exists(PATH("%s/sys/module/%s/initstate", root, running));
}

enum module_state kernel_module_state(const char *root, const char *name)
{
	if (module_is_loaded(root, name))
		return MODULE_LOADED;
	if (file_exists(PATH("%s/sys/bus/platform/drivers/%s", root, name)) ||
	    module_is_listed(root, "modules.builtin", name))
		return MODULE_BUILT_IN;
	if (module_is_listed(root, "modules.dep", name))
		return MODULE_INSTALLED;
	return file_exists(module_list_path(root, "modules.dep").text) ? MODULE_ABSENT
								       : MODULE_UNKNOWN;
}

uint64_t kernel_log_search(const char *root, const char *const *phrases, size_t count)
{
	char records[8192]; /* /dev/kmsg refuses a read that is smaller than its next record */
	int fd = open(PATH("%s/dev/kmsg", root), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	AUTO(fclose) FILE *log = fd < 0 ? NULL : fdopen(fd, "r");
	struct line line;
	uint64_t found = 0;

	if (!log) {
		fd_close(&fd);
		return 0;
	}
	setvbuf(log, records, _IOFBF, sizeof(records));
	while (fgets(line.text, sizeof(line.text), log))
		for (size_t i = 0; i < count; i++)
			found |= strstr(line.text, phrases[i]) ? BIT(i) : 0;
	return found;
}
