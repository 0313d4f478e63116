/* What to say of a command line that does not parse. Each function fills err and returns false. */
#pragma once

#include "cli/command.h"

/* `word` is no subcommand of args->command. Names the same word elsewhere under `root`, our word
 * for it, or the nearest spelling. */
bool mistake_command(const struct command *root, struct args *args, const char *word,
                     struct err *err);
/* `word` is no option of the command. Its value may be a secret, and is not repeated. */
bool mistake_flag(const struct command *command, const char *word, struct err *err);
/* The command takes no more operands. */
bool mistake_operand(const struct args *args, const char *word, struct err *err);
