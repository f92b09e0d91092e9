/* A sample's branch stack, with every field of each entry. */
#include "export/records.h"

static void put_end(struct record_writer *writer, const struct sample *sample, const char *key,
		    uint64_t address)
{
	if (!address) {
		json_lines_null(&writer->out, key);
		return;
	}
	json_lines_open(&writer->out, key, '{');
	record_put_frame(writer, sample, frame_at(address), false);
	json_lines_close(&writer->out, '}');
}

static void put_flags(struct json_lines *out, const struct perf_branch_entry *entry)
{
	json_lines_boolean(out, "mispredicted", entry->mispred);
	json_lines_boolean(out, "predicted", entry->predicted);
	json_lines_boolean(out, "in_transaction", entry->in_tx);
	json_lines_boolean(out, "abort", entry->abort);
	json_lines_count(out, "cycles", entry->cycles, entry->cycles);
	json_lines_count(out, "type", true, entry->type);
	json_lines_count(out, "new_type", true, entry->new_type);
	json_lines_text(out, "type_name", branch_type_name(branch_type_of(entry)));
	json_lines_count(out, "spec", true, entry->spec);
	json_lines_text(out, "spec_name", branch_speculation_name(entry));
	json_lines_count(out, "priv", true, entry->priv);
	json_lines_text(out, "priv_name", branch_privilege_name(entry));
}

void record_put_branches(struct record_writer *writer, const struct sample *sample)
{
	const struct branch_stack *stack = &sample->branches;
	struct json_lines *out = &writer->out;

	/* All ones is the kernel's word for an index that it does not know. */
	json_lines_count(out, "hw_idx", stack->has_hw_index && stack->hw_index != UINT64_MAX,
			 stack->hw_index);
	json_lines_open(out, "branches", '[');
	for (size_t i = 0; i < stack->count; i++) {
		struct perf_branch_entry entry = branch_stack_entry(stack, i);

		if (branch_is_empty(&entry))
			continue;
		json_lines_open(out, NULL, '{');
		put_end(writer, sample, "from", entry.from);
		put_end(writer, sample, "to", entry.to);
		put_flags(out, &entry);
		json_lines_hex(out, "counters", stack->counters,
			       stack->counters ? branch_stack_counters(stack, i) : 0);
		json_lines_close(out, '}');
	}
	json_lines_close(out, ']');
}
