/* Which image a compiler's profile is for, or why there is none. */
#include <stdio.h>

#include "export/flow.h"

struct choice {
	const struct flow *flow;
	const char *name; /* empty if none was given */
	bool needs_runs;
	struct error *error;
};

typedef bool image_test(const struct choice *choice, const struct image_flow *image);

/* Leaves room in a message for the words around it. */
struct listing {
	char text[400];
};

static bool has_data(const struct choice *choice, const struct image_flow *image)
{
	return image->image->kind == IMAGE_FILE &&
	       (image->runs.count || (image->edges.count && !choice->needs_runs));
}

static bool is_candidate(const struct choice *choice, const struct image_flow *image)
{
	return has_data(choice, image) && (!choice->name[0] || image->is_named);
}

static bool is_unreadable(const struct choice *choice, const struct image_flow *image)
{
	return image->problem && (!choice->name[0] || image->is_named);
}

static bool is_named_without_file(const struct choice *choice, const struct image_flow *image)
{
	return choice->name[0] && image->is_named && image->image->kind != IMAGE_FILE;
}

static size_t count_images(const struct choice *choice, image_test *test)
{
	size_t count = 0;

	VEC_FOREACH (image, &choice->flow->images)
		count += test(choice, *image);
	return count;
}

static const struct image_flow *first_image(const struct choice *choice, image_test *test)
{
	VEC_FOREACH (image, &choice->flow->images)
		if (test(choice, *image))
			return *image;
	return NULL;
}

static struct listing list_images(const struct choice *choice, image_test *test)
{
	struct listing list = { "" };
	const size_t room = sizeof(list.text) - sizeof(" and 18446744073709551615 more");
	size_t left = count_images(choice, test);
	size_t used = 0;

	VEC_FOREACH (image, &choice->flow->images) {
		const struct build_id *id = &(*image)->layout.build_id;

		if (!test(choice, *image))
			continue;

		int size = snprintf(list.text + used, room - used, "%s%.300s%s%s%s",
				    used ? ", " : "", (*image)->image->path, id->size ? " (" : "",
				    build_id_format(id).text, id->size ? ")" : "");

		if (size < 0 || (size_t)size >= room - used) {
			snprintf(list.text + used, sizeof(list.text) - used, " and %zu more", left);
			break;
		}
		used += (size_t)size;
		left--;
	}
	return list;
}

static int refuse_unreadable(const struct choice *choice, const struct image_flow *image)
{
	if (!image->problem)
		return FAIL(choice->error, -ENODATA, "where the code of %s was linked is not known",
			    image->image->path);
	error_hint(choice->error, "for a file, --symfs says where its programs are");
	return FAIL(choice->error, -ENODATA, "nothing to export without %s: %s", image->image->path,
		    image->problem);
}

static int refuse_empty(const struct choice *choice)
{
	const struct query *query = choice->flow->job->query;
	const struct image_flow *unreadable = first_image(choice, is_unreadable);
	const char *lacking = choice->needs_runs ? "ranges" : "taken branches";

	if (first_image(choice, is_named_without_file))
		return FAIL(choice->error, -EINVAL,
			    "image: %s is not a program or a library in a file", choice->name);
	if (unreadable)
		return refuse_unreadable(choice, unreadable);
	if (first_image(choice, has_data))
		return FAIL(choice->error, -ENODATA, "no %s in '%s'; there are some in %s", lacking,
			    choice->name, list_images(choice, has_data).text);
	return FAIL(choice->error, -ENODATA, "nothing to export: no %s in a program or a library%s",
		    lacking,
		    filter_is_empty(&query->filter) && !query->tail ? "" : " pass the filters");
}

static int refuse_several(const struct choice *choice)
{
	struct listing list = list_images(choice, is_candidate);

	if (choice->name[0])
		return FAIL(choice->error, -EINVAL,
			    "image: '%s' is ambiguous; give the path or build id of one of %s",
			    choice->name, list.text);
	return FAIL(choice->error, -EINVAL, "several images have data; give --image with one of %s",
		    list.text);
}

/* A list may be cut short, so those with most to show come first. */
static int compare_images(const void *first, const void *second)
{
	const struct image_flow *a = *(const struct image_flow *const *)first;
	const struct image_flow *b = *(const struct image_flow *const *)second;

	return a->edges.count != b->edges.count ? COMPARE(b->edges.count, a->edges.count)
						: strcmp(a->image->path, b->image->path);
}

int flow_choose(struct flow *flow, bool needs_runs, const struct image_flow **ret)
{
	struct choice choice = { flow, flow->job->query->image, needs_runs, flow->job->error };

	VEC_SORT(&flow->images, compare_images);

	const struct image_flow *image = first_image(&choice, is_candidate);

	if (!image)
		return refuse_empty(&choice);
	if (count_images(&choice, is_candidate) > 1)
		return refuse_several(&choice);
	if (!image->layout.count)
		return refuse_unreadable(&choice, image);
	*ret = image;
	return 0;
}
