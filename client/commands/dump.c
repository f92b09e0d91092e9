#include "subject.h"

static int run(const struct invocation *call)
{
	SCOPED(output_close) struct output output = OUTPUT_CLOSED;
	struct subject subject;

	TRY(subject_resolve(call, &subject));
	TRY(output_open(&output, "-", "records", subject.path, call->error));
	return subject_export(call, &subject, &output);
}

const struct command dump_command = {
	.name = "dump",
	.operand = &subject_operand,
	.flags = SUBJECT_FLAGS | BIT(FLAG_TAIL),
	.purpose = "print one JSON line for each record",
	.details = "Prints one JSON line for each decoded record, oldest first.\n",
	.example = "latest --tid 4242 --tail 100",
	.run = run,
};
