#include "api.h"
#include "commands.h"
#include "text/terminal.h"
#include "text/words.h"

static int print_resumed(const struct invocation *call, const json_t *answer)
{
	const json_t *recording;
	size_t index;

	(void)call;
	puts(json_is_true(json_object_get(answer, "released"))
		     ? "still released, since another lease remains"
		     : "resumed");
	json_array_foreach (json_object_get(answer, "recordings"), index, recording) {
		const char *reason = json_get_text(recording, "reason");

		print_line("  %s: %s%s%s", text_or(recording, "name", "?"),
			   text_or(recording, "state", "?"), reason ? "; " : "",
			   reason ? reason : "");
	}
	return 0;
}

static int run(const struct invocation *call)
{
	static const struct request request = { "POST", "/v1/resume", .slow = true };

	return api_show(call, &request, print_resumed);
}

const struct command resume_command = {
	.name = "resume",
	.purpose = "take the trace hardware back after a release",
	.details = "Ends a release early, and records again.\n",
	.example = "--json",
	.run = run,
};
