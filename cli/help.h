/* A command's --help, written from its entry in the table. */
#pragma once

#include "base/buf.h"
#include "cli/command.h"

#include <stdio.h>

void help_print(FILE *out, const struct args *args);
/* What follows the command's name in its usage line, with the line's end. */
void help_add_synopsis(struct buf *text, const struct command *command);
