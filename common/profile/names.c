#include "profile/names.h"

#include "decode/decode.h"

#define RECENT_COUNT 4096

struct collector {
	const struct capture *capture;
	struct symbolizer *live, *saved;
	struct map remembered; /* functions, and images without any */
	/* Spares most samples the search, in constant memory. */
	struct recent_frame {
		uint64_t address, layout;
		const struct process *process;
	} recent[RECENT_COUNT];
};

static bool seen_recently(struct collector *collector, const struct sample *sample,
			  struct frame frame)
{
	struct recent_frame wanted = { frame.address, frame.in_kernel ? 0 : sample->task.layout,
				       frame.in_kernel ? NULL : sample->task.process };
	struct recent_frame *slot =
		&collector->recent[hash_pair(wanted.address, (uintptr_t)wanted.process) %
				   RECENT_COUNT];

	if (slot->address == wanted.address && slot->layout == wanted.layout &&
	    slot->process == wanted.process)
		return true;
	*slot = wanted;
	return false;
}

static int collect_frame(struct collector *collector, const struct sample *sample,
			 struct frame frame)
{
	if (seen_recently(collector, sample, frame))
		return 0;

	const struct mapping *mapping = sample_mapping(collector->capture, sample, frame);

	if (!mapping)
		return 0;

	struct function function = symbolizer_find(
		collector->live, &(struct location){ frame.address, mapping, sample->pid });
	struct map_key image = mapping->image->key;
	struct map_slot *slot =
		map_insert(&collector->remembered, KEY(hash_pair(image.a, image.b), function.end));

	if (!slot)
		return -ENOMEM;
	return slot->number++ ? 0
			      : symbolizer_remember(collector->saved, mapping->image, &function);
}

static int collect_sample(void *context, const struct sample *sample)
{
	static const enum spe_field targets[] = { SPE_TARGET, SPE_PREVIOUS_TARGET };

	TRY(collect_frame(context, sample, sample->place));
	for (size_t i = 0; i < sample->caller_count; i++) {
		/* A return address may lie just past the function that called. */
		struct frame call = { sample->callers[i].address - 1,
				      sample->callers[i].in_kernel };

		TRY(collect_frame(context, sample, call));
	}
	for (size_t i = 0; sample->spe && i < ARRAY_SIZE(targets); i++) {
		uint64_t target = spe_address(sample->spe, targets[i]);

		if (spe_has(sample->spe, targets[i]))
			TRY(collect_frame(context, sample, (struct frame){ target, target >> 63 }));
	}
	return 0;
}

int capture_collect_names(const struct capture *capture, struct symbolizer *live,
			  struct symbolizer **ret)
{
	AUTO(symbolizer_free) struct symbolizer *saved = symbolizer_new_saved();
	AUTO(free) struct collector *collector = calloc(1, sizeof(*collector));

	if (!saved || !collector)
		return -ENOMEM;
	collector->capture = capture;
	collector->live = live;
	collector->saved = saved;

	struct decode_job job = { .capture = capture,
				  .visit = collect_sample,
				  .context = collector };
	int r = capture_decode(&job, NULL);

	map_clear(&collector->remembered);
	TRY(r);
	symbolizer_finish(saved);
	*ret = MOVE(saved);
	return 0;
}
