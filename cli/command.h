/* The command table. Parsing, usage errors and --help all come from it, so a command is one
 * constant struct, listed under its parent in cli/commands.c. */
#pragma once

#include "base/err.h"
#include "base/mem.h"

enum { EXIT_USAGE = 2, EXIT_TIMED_OUT = 124 };

struct flag {
    const char *name;     /* without dashes; NULL ends a list */
    char letter;          /* the short form, or 0 */
    const char *value;    /* its name in help, such as "FILE"; NULL for a switch */
    const char *help;     /* NULL hides the flag */
    const char *choices;  /* the values allowed, as "one|other"; NULL for any */
    const char *excludes; /* flags that cannot go with it, as "one|other" */
    const char *refusal;  /* why we leave this flag out; it is then refused by name */
    bool required;
    bool repeats;
    bool secret; /* its value is taken out of the command line as soon as it is read */
};

struct flag_use {
    const struct flag *flag;
    const char *value; /* "" for a switch */
};

/* A parsed command line. The arena is the command's to use, and is freed after it returns. */
struct args {
    const char *program; /* "ultari", or "openshell", "openshell-prover" or "srt" if called so */
    const char *path;    /* the words that name the command, from the program on */
    const struct command *command;
    bool wants_help, wants_version;
    struct arena arena;
    struct flag_use *uses; /* in the order given */
    size_t use_count;
    const char **operands;
    size_t operand_count;
    const char *const *tail; /* the workload's command; ends with NULL, and may be empty */
};

struct command {
    const char *name;
    const char *alias;
    const char *summary;  /* one line; NULL hides the command */
    const char *operands; /* for the usage line, such as "NAME" */
    size_t min_operands, max_operands;
    bool takes_tail; /* a command follows "--", or the last operand */
    bool offline;    /* it uses no gateway, so it matters not which the environment names */
    const struct flag *flags;
    const char *example; /* the arguments after the program's name */
    /* Returns the exit code. If that is not 0 and err is filled, err is printed. */
    int (*run)(struct args *args, struct err *err);
    const struct command *const *subcommands; /* instead of run; ends with NULL */
};

#define SUBCOMMANDS(...) .subcommands = ((const struct command *const[]){__VA_ARGS__, NULL})

/* For a list of flags. `why` is a cause, then a remedy. Refused commands are in globals.c. */
#define REFUSED_FLAG(word, why) \
    { \
        .name = (word), .refusal = (why) \
    }

/* The flag's value, or NULL if it was not given. */
const char *args_value(const struct args *args, const char *name);
bool args_has(const struct args *args, const char *name);
/* Each value of a flag that repeats, then NULL. */
const char *const *args_values(struct args *args, const char *name);
/* Of two opposite switches the last wins; with neither, the fallback. */
bool args_either(const struct args *args, const char *yes, const char *no, bool fallback);
/* A whole number of at most max. *value is left alone if the flag was not given. */
MUST_USE bool args_number(const struct args *args, const char *name, uint64_t max, uint64_t *value,
                          struct err *err);
/* NULL if there are not that many. */
const char *args_operand(const struct args *args, size_t index);

/* By name or alias; NULL if there is none. */
const struct command *command_find(const struct command *parent, const char *word);
/* The command's own flag, or a global one. *attached is the value in "--name=value" or "-nvalue",
 * else NULL. */
const struct flag *command_find_flag(const struct command *command, const char *word,
                                     const char **attached, struct err *err);
/* Reads the words after the program's name into args, whose `program` and `command` are set. */
MUST_USE bool command_parse(struct args *args, char **words, struct err *err);

/* Finds the command under root, parses its arguments and runs it. */
int command_dispatch(const struct command *root, int argc, char **argv);
