#include "api.h"
#include "commands.h"
#include "text/summary_view.h"

static int run(const struct invocation *call)
{
	static const struct request request = { "GET", "/v1/summary", BIT(FLAG_RECORDING), false };

	return api_show(call, &request, summary_print);
}

const struct command summary_command = {
	.name = "summary",
	.flags = BIT(FLAG_RECORDING),
	.purpose = "show the rolling summary",
	.details =
		"Shows the rolling summary that the daemon keeps. It freezes and stores nothing.\n",
	.example = "--recording default",
	.run = run,
};
