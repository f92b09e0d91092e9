#include "help.h"

#include "subject.h"
#include "text/words.h"

static void print_flags(const char *title, flag_set flags)
{
	if (flags)
		printf("\n%s\n", title);
	for (int flag = 0; flag < FLAG_COUNT; flag++) {
		const struct flag_spec *spec = &flag_specs[flag];
		struct phrase form = { 0 };

		if (!(flags & BIT(flag)))
			continue;
		if (spec->letter)
			phrase_add(&form, "", "-%c", spec->letter);
		phrase_add(&form, ", ", "--%s %s", spec->name, spec->value ? spec->value : "");
		printf("  %-19s %s\n", form.text, spec->help);
	}
}

static void print_command_help(const struct command *command)
{
	const struct operand *operand = command->operand;

	printf("usage: armtrace-ctl %s%s%s [FLAGS]%s\n\n%s", command->name, operand ? " " : "",
	       operand ? operand->name : "", command->runs_program ? " [-- COMMAND]" : "",
	       command->details);
	if (operand)
		printf("%s is %s.\n", operand->name, operand->meaning);
	print_flags("Flags:", command->flags);
	print_flags("Global flags:", GLOBAL_FLAGS);
	printf("\nExample:\n  armtrace-ctl %s %s\n", command->name, command->example);
}

static void print_program_help(void)
{
	puts("usage: armtrace-ctl COMMAND [FLAGS]\n\n"
	     "Shows what this machine has just been doing, from the flight recorder armtraced.\n\n"
	     "Commands:");
	for (const struct command *const *command = commands; *command; command++) {
		const struct operand *operand = (*command)->operand;

		printf("  %-19s %s\n",
		       PHRASE("%s %s", (*command)->name, operand ? operand->name : ""),
		       (*command)->purpose);
	}
	printf("\n%s is %s.\n", subject_operand.name, subject_operand.meaning);
	print_flags("Global flags, before or after the command:", GLOBAL_FLAGS);
	puts("\nExample:\n  armtrace-ctl snapshot --last 500ms\n\n"
	     "'armtrace-ctl COMMAND --help' lists that command's flags.\n"
	     "Exit status: 0 done, 1 failed, 2 wrong usage.");
}

void help_print(const struct command *command)
{
	if (command)
		print_command_help(command);
	else
		print_program_help();
}
