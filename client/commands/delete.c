#include "api.h"
#include "subject.h"
#include "text/terminal.h"
#include "text/words.h"

static int print_deleted(const struct invocation *call, const json_t *answer)
{
	print_line("deleted snapshot %s", text_or(answer, "deleted", call->operand));
	return 0;
}

static int run(const struct invocation *call)
{
	if (!names_snapshot(call->operand))
		return FAIL(call->error, WRONG_USAGE, "'%s' is not a snapshot's id, like 0042",
			    call->operand);

	struct path route = path_format("/v1/snapshots/%s", call->operand);
	struct request request = { "DELETE", route.text, BIT(FLAG_RECORDING), true };

	return api_show(call, &request, print_deleted);
}

const struct command delete_command = {
	.name = "delete",
	.operand = &(const struct operand){ "ID", "a snapshot's id, or latest" },
	.flags = BIT(FLAG_RECORDING),
	.purpose = "remove a stored snapshot",
	.details = "Removes a stored snapshot. Its id is never used again.\n",
	.example = "0042",
	.run = run,
};
