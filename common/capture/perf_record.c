#include "capture/perf_record.h"

#include "base/cpulist.h"

#define SAMPLE_ID_FIELDS                                                                           \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static const struct sample_id unknown_id = { TID_UNKNOWN, TID_UNKNOWN, CPU_ANY, 0 };

/* Each of these fields takes one 64-bit word. */
static size_t size_of_fields(uint64_t present, uint64_t among)
{
	return 8 * (size_t)__builtin_popcountll(present & among);
}

struct perf_record perf_record_at(const void *bytes)
{
	struct perf_event_header header;

	memcpy(&header, bytes, sizeof(header));
	return (struct perf_record){ header.type, header.misc,
				     cursor_over((const uint8_t *)bytes + sizeof(header),
						 header.size - sizeof(header)) };
}

bool perf_record_take(struct cursor *body, void *to, size_t size)
{
	memset(to, 0, size);
	memcpy(to, body->at, MIN_OF(size, body->left));
	return cursor_take(body, size);
}

/* A sample has ADDR in the middle of these fields, and other records do not. */
static struct sample_id take_id(struct cursor *in, uint64_t type)
{
	struct sample_id id = unknown_id;

	if (type & PERF_SAMPLE_TID) {
		id.pid = (int32_t)cursor_u32(in);
		id.tid = (int32_t)cursor_u32(in);
	}
	if (type & PERF_SAMPLE_TIME)
		id.time = cursor_u64(in);
	if (id.time == UINT64_MAX)
		id.time = 0;
	cursor_take(in, size_of_fields(type,
				       PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	if (type & PERF_SAMPLE_CPU) {
		uint32_t cpu = (uint32_t)cursor_u64(in);

		id.cpu = cpu < MAX_CPUS ? (int32_t)cpu : CPU_ANY;
	}
	return id;
}

struct sample_id perf_record_sample_id(const struct perf_record *record,
				       const struct perf_event_attr *attr)
{
	size_t size = size_of_fields(attr->sample_type, SAMPLE_ID_FIELDS);
	struct cursor in = record->body;

	if (!attr->sample_id_all || size > in.left)
		return unknown_id;
	cursor_take(&in, in.left - size);
	return take_id(&in, attr->sample_type & SAMPLE_ID_FIELDS);
}

static void skip_counter_values(struct cursor *in, uint64_t format)
{
	uint64_t counters = format & PERF_FORMAT_GROUP ? cursor_u64(in) : 1;

	cursor_take(in, size_of_fields(format, PERF_FORMAT_TOTAL_TIME_ENABLED |
						       PERF_FORMAT_TOTAL_TIME_RUNNING));
	cursor_take_array(in, counters,
			  8 + size_of_fields(format, PERF_FORMAT_ID | PERF_FORMAT_LOST));
}

bool perf_sample_parse(const struct perf_record *record, const struct perf_event_attr *attr,
		       struct perf_sample *ret)
{
	struct cursor in = record->body;
	uint64_t type = attr->sample_type;

	*ret = (struct perf_sample){ .period = attr->freq ? 1 : attr->sample_period };
	cursor_take(&in, size_of_fields(type, PERF_SAMPLE_IDENTIFIER));
	if (type & PERF_SAMPLE_IP)
		ret->ip = cursor_u64(&in);
	ret->id = take_id(&in, type);
	if (type & PERF_SAMPLE_PERIOD)
		ret->period = cursor_u64(&in);
	if (type & PERF_SAMPLE_READ)
		skip_counter_values(&in, attr->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN) {
		ret->chain_length = cursor_u64(&in);
		ret->chain = cursor_take_array(&in, ret->chain_length, 8);
	}
	if (type & PERF_SAMPLE_BRANCH_STACK) {
		/* Its size counts the padding too. */
		if (type & PERF_SAMPLE_RAW)
			cursor_take(&in, cursor_u32(&in));
		ret->branches = branch_stack_take(&in, attr);
	}
	return !in.overrun;
}

/* perf keeps the id at the same place for all events of a file, so the first attr tells where. */
static uint64_t event_id_of(const struct perf_record *record, const struct perf_event_attr *attr)
{
	struct cursor in = record->body;
	uint64_t type = attr->sample_type;
	bool at_edge = type & PERF_SAMPLE_IDENTIFIER;

	if (!at_edge && !(type & PERF_SAMPLE_ID))
		return 0;
	if (record->type == PERF_RECORD_SAMPLE) {
		cursor_take(&in, size_of_fields(at_edge ? 0 : type,
						PERF_SAMPLE_IP | PERF_SAMPLE_TID |
							PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR));
		return cursor_u64(&in);
	}

	size_t from_end =
		8 + size_of_fields(at_edge ? 0 : type, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);

	return attr->sample_id_all && from_end <= in.left ? load_u64(in.at + in.left - from_end)
							  : 0;
}

size_t capture_event_of(const struct capture *capture, const struct perf_record *record)
{
	if (capture->events.count == 1)
		return 0;

	uint64_t id = event_id_of(record, &capture->events.items[0].attr.perf);
	const struct map_slot *slot = map_find(&capture->event_ids, KEY(id, 0));

	return slot ? slot->number : 0;
}
