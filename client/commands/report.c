#include "subject.h"
#include "text/summary_view.h"

static int run(const struct invocation *call)
{
	AUTO(json_decref) json_t *summary = NULL;
	struct subject subject;

	TRY(subject_resolve(call, &subject));
	TRY(subject_summarise(call, &subject, &summary));
	return invocation_answer(call, summary, summary_print);
}

const struct command report_command = {
	.name = "report",
	.operand = &subject_operand,
	.flags = SUBJECT_FLAGS | RANKING_FLAGS,
	.purpose = "summarise a snapshot or a file",
	.details = "Shows what ran and what it waited for. A file needs no daemon.\n",
	.example = "latest --comm postgres --sort latency",
	.run = run,
};
