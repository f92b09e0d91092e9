/* Finds the first thing to mend when no PMU gives branch stacks. */
#include <ctype.h>

#include "host/missing.h"

#define FIRST_RELEASE "6.17"

/* Its driver is part of the core PMU's, and never a module. */
static const struct feature brbe = {
	.name = "BRBE",
	.option = "CONFIG_ARM64_BRBE",
	.hardware = "an Armv9.2 or later CPU that has BRBE",
};

static struct diagnosis check_kernel(const char *root)
{
	enum kernel_option option = kernel_option(root, brbe.option);
	struct line release = kernel_release(root);
	struct diagnosis found = { 0 };

	if (option == OPTION_ON) /* whatever the release, since vendors backport it */
		return found;
	if (isdigit((unsigned char)release.text[0]) &&
	    strverscmp(release.text, FIRST_RELEASE) < 0) {
		found.cause = "kernel_too_old";
		error_describe(&found.text,
			       "the BRBE driver came with Linux " FIRST_RELEASE ", and this is %s",
			       release.text);
	} else if (option == OPTION_OFF) {
		found.cause = "driver_not_built";
		error_describe(&found.text, "kernel %s was built without the BRBE driver",
			       release.text);
	}
	if (found.cause)
		error_hint(&found.text,
			   "boot Linux " FIRST_RELEASE
			   " or later, built with %s; the CPU must have BRBE too",
			   brbe.option);
	return found;
}

struct diagnosis diagnose_missing_branch(const char *root)
{
	struct diagnosis found = check_architecture(root, &brbe);

	if (!found.cause)
		found = check_bare_metal(root, &brbe);
	if (!found.cause)
		found = check_kernel(root);
	if (found.cause)
		return found;
	return DIAGNOSIS(
		"no_hardware",
		"no PMU offers branch records: the CPU has no BRBE, or firmware keeps it off",
		"record on an Armv9.2 or later CPU that has BRBE, or use the spe or sample source "
		"here");
}
