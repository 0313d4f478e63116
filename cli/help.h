/* A command's --help, written from its entry in the table. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

void help_print(FILE *out, const struct args *args);
