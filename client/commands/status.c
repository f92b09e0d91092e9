#include "api.h"
#include "commands.h"
#include "text/status_view.h"

static int run(const struct invocation *call)
{
	static const struct request request = { .method = "GET", .path = "/v1/status" };

	return api_show(call, &request, status_print);
}

const struct command status_command = {
	.name = "status",
	.purpose = "show the state of the daemon and its recordings",
	.details = "Shows what each recording is doing, what it has lost and what was mended.\n",
	.example = "--json",
	.run = run,
};
