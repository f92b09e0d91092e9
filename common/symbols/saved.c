/* The names that a snapshot keeps, so that it needs no binaries later. */
#include "symbols/cache.h"

int symbolizer_remember(struct symbolizer *saved, struct image *image,
			const struct function *function)
{
	struct image_symbols *entry = symbolizer_entry(saved, image);

	if (!entry)
		return -ENOMEM;
	TEXT_COPY(entry->problem, function->problem ? function->problem : "");
	if (function->layout)
		entry->layout = *function->layout;
	if (!function->name)
		return 0;
	return symbol_table_add(&entry->table, function->start, function->end, function->name, 0);
}

void symbolizer_finish(struct symbolizer *saved)
{
	MAP_FOREACH (slot, &saved->images)
		symbol_table_finish(&((struct image_symbols *)slot->pointer)->table);
}

/* A path may hold any bytes, and must come back exactly. */
static json_t *bytes_to_json(const void *data, size_t size)
{
	AUTO(free) char *text = malloc(2 * size + 1);

	for (size_t i = 0; text && i < size; i++)
		sprintf(text + 2 * i, "%02x", ((const uint8_t *)data)[i]);
	return text ? json_stringn_nocheck(text, 2 * size) : NULL;
}

static size_t bytes_from_text(const char *text, void *data, size_t capacity)
{
	size_t size = text ? MIN_OF(strlen(text) / 2, capacity) : 0;

	for (size_t i = 0; i < size; i++) {
		char pair[3] = { text[2 * i], text[2 * i + 1] };

		((uint8_t *)data)[i] = (uint8_t)strtoul(pair, NULL, 16);
	}
	return size;
}

static json_t *functions_to_json(const struct symbol_table *table)
{
	AUTO(json_decref) json_t *functions = json_array();

	VEC_FOREACH (symbol, &table->symbols)
		if (json_append(functions, json_pack("[ooo]", json_hex(symbol->start),
						     json_count(symbol->end - symbol->start),
						     json_text(symbol_name(table, symbol)))) < 0)
			return NULL;
	return MOVE(functions);
}

static json_t *layout_to_json(const struct image_layout *layout)
{
	if (!layout->count)
		return json_null();
	return json_pack("{ss so}", "build_id", build_id_format(&layout->build_id).text, "segments",
			 layout_segments_to_json(layout));
}

static json_t *entry_to_json(const struct image_symbols *entry)
{
	const struct image *image = entry->image;
	const struct image_identity *id = &image->identity;

	return json_pack("{so so sb ss so so so so so so}", "path", json_text(image->path),
			 "path_hex", bytes_to_json(image->path, strlen(image->path)), "kernel",
			 image_in_kernel(image), "build_id", build_id_format(&id->build_id).text,
			 "inode", json_hex(id->inode), "major", json_count(id->major), "minor",
			 json_count(id->minor), "problem", json_text_or_null(entry->problem),
			 "layout", layout_to_json(&entry->layout), "functions",
			 functions_to_json(&entry->table));
}

json_t *symbolizer_to_json(const struct symbolizer *saved)
{
	AUTO(json_decref) json_t *images = json_array();

	MAP_FOREACH (slot, &saved->images)
		if (json_append(images, entry_to_json(slot->pointer)) < 0)
			return NULL;
	return MOVE(images);
}

static struct image *image_from_json(const json_t *json)
{
	char path[UINT16_MAX + 1];
	struct image_identity id = { .inode = json_get_hex(json, "inode"),
				     .major = (uint32_t)json_get_count(json, "major"),
				     .minor = (uint32_t)json_get_count(json, "minor") };

	id.build_id.size = (uint8_t)bytes_from_text(json_get_text(json, "build_id"),
						    id.build_id.bytes, sizeof(id.build_id.bytes));
	path[bytes_from_text(json_get_text(json, "path_hex"), path, sizeof(path) - 1)] = '\0';
	return image_new(path, json_is_true(json_object_get(json, "kernel")), &id);
}

static int layout_from_json(const json_t *json, struct image_layout *layout)
{
	struct build_id *id = &layout->build_id;

	id->size = (uint8_t)bytes_from_text(json_get_text(json, "build_id"), id->bytes,
					    sizeof(id->bytes));
	return layout_segments_from_json(json_object_get(json, "segments"), layout);
}

static int entry_from_json(struct symbolizer *saved, const json_t *json)
{
	AUTO(image_unref) struct image *image = image_from_json(json);
	struct image_layout layout = { 0 };
	struct function function = { .problem = json_get_text(json, "problem"), .layout = &layout };
	const json_t *item;
	size_t index;

	if (!image || !json_get_text(json, "path_hex"))
		return image ? -EBADMSG : -ENOMEM;
	TRY(layout_from_json(json_object_get(json, "layout"), &layout));
	TRY(symbolizer_remember(saved, image, &function));
	json_array_foreach (json_object_get(json, "functions"), index, item) {
		const char *start = json_string_value(json_array_get(item, 0));

		function.name = json_string_value(json_array_get(item, 2));
		if (!start || !function.name)
			return -EBADMSG;
		function.start = strtoull(start, NULL, 16);
		function.end =
			function.start + (uint64_t)json_integer_value(json_array_get(item, 1));
		TRY(symbolizer_remember(saved, image, &function));
	}
	return 0;
}

int symbolizer_from_json(const json_t *images, struct symbolizer **ret)
{
	AUTO(symbolizer_free) struct symbolizer *saved = symbolizer_new_saved();
	const json_t *item;
	size_t index;

	if (!saved || !json_is_array(images))
		return saved ? -EBADMSG : -ENOMEM;
	json_array_foreach (images, index, item)
		TRY(entry_from_json(saved, item));
	symbolizer_finish(saved);
	*ret = MOVE(saved);
	return 0;
}
