/* A command's --help, written from its entry in the table. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

/* path is the words that name it, such as "ultari policy validate". */
void help_print(FILE *out, const struct command *command, const char *path);
