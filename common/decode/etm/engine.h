/* An engine turns one tracer's bytes into events. It knows nothing of frames, threads or files. */
#pragma once

#include "capture/tracer.h"
#include "decode/etm/event.h"

struct etm_listener {
	/* The code from `address` on, as far as is convenient. Returns its size, or 0. */
	size_t (*read_code)(void *context, uint64_t address, const uint8_t **ret);

	/*
	 * Takes a batch, which it may alter; a negative result stops the engine. A context or a
	 * timestamp can change whose code is read, so it is handed over before any more is.
	 * Wherever `read_code` failed, the gap's cause is GAP_MISSING_IMAGE.
	 */
	int (*take)(void *context, struct etm_event *events, size_t count);
	void *context;
};

struct etm_engine {
	const char *name;
	int (*open)(const struct tracer *tracer, const struct etm_listener *listener, void **ret);

	/* The bytes may begin and end anywhere. Bad trace is a gap, never a failure. */
	int (*feed)(void *decoder, const uint8_t *bytes, size_t size);

	/* Hands over what is held back. Whatever is fed next starts afresh. */
	int (*finish)(void *decoder);
	void (*close)(void *decoder);
};

extern const struct etm_engine opencsd_engine;
