/* --help, made from the tables of commands and flags. */
#pragma once

#include "commands.h"

/* For the whole program if `command` is NULL. */
void help_print(const struct command *command);
