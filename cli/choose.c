#include "cli/choose.h"

#include "base/paths.h"
#include "base/text.h"
#include "cli/output.h"

#include <limits.h>
#include <unistd.h>

/* The name is kept as the target of a symbolic link, which is written and read in one step. */
static const char *link_path(struct arena *arena)
{
    const char *state;
    struct err ignored;
    return paths_state(arena, &state, &ignored) ? arena_printf(arena, "%s/last-used", state) : "";
}

static struct str last_used(struct arena *arena)
{
    char *name = arena_alloc(arena, NAME_MAX + 1, 1);
    (void)!readlink(link_path(arena), name, NAME_MAX);
    return str_from(name);
}

bool choose_sandbox(struct arena *arena, const char *given, const char **name, struct err *err)
{
    struct str chosen = given ? str_from(given) : last_used(arena);
    *name = chosen.ptr;
    if (given)
        return true;
    if (chosen.len == 0)
        return fail(err, "no sandbox is named and none was used last; "
                         "name one from 'ultari sandbox list'");
    output_line(stderr, "→ Using sandbox '%s' (last used)", *name);
    return true;
}

void choose_remember(const char *name)
{
    AUTO_ARENA struct arena arena = {0};
    if (str_eq(last_used(&arena), str_from(name)))
        return;
    const char *path = link_path(&arena);
    const char *draft = arena_printf(&arena, "%s.%d", path, getpid());
    /* The name from before must not stand in for this one. */
    if (path[0] && (symlink(name, draft) < 0 || rename(draft, path) < 0)) {
        unlink(draft);
        unlink(path);
    }
}

void choose_forget(const char *name)
{
    AUTO_ARENA struct arena arena = {0};
    if (str_eq(last_used(&arena), str_from(name)))
        unlink(link_path(&arena));
}

int choose_scope(struct args *args, const char **name, struct err *err)
{
    *name = args_operand(args, 0);
    if (!args_has(args, "global"))
        return choose_sandbox(&args->arena, *name, name, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!*name)
        return EXIT_SUCCESS;
    err_set(err, "--global cannot go with a sandbox's name; keep one");
    return EXIT_USAGE;
}

bool choose_policy_file(const struct args *args, const char **file, struct err *err)
{
    *file = args_value(args, "policy") ?: args_operand(args, 0);
    return (*file && !(args_has(args, "policy") && args->operand_count)) ||
           fail(err, "give one policy file, as FILE or with --policy");
}

bool choose_can_ask(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

bool choose_ask(const char *question, bool usually)
{
    AUTO_BUF struct buf prompt = {0};
    text_escape(&prompt, str_from(question), "");
    (void)fprintf(stderr, "%s [%s] ", buf_cstr(&prompt), usually ? "Y/n" : "y/N");
    char line[256];
    if (!fgets(line, sizeof line, stdin))
        return false;
    struct str answer = str_trim(str_from(line));
    return answer.len ? str_eq_nocase(answer, STR("y")) || str_eq_nocase(answer, STR("yes"))
                      : usually;
}

bool choose_confirm(const struct args *args, const char *action, struct err *err)
{
    if (args_has(args, "yes"))
        return true;
    if (!choose_can_ask())
        return fail(err, "there is no terminal to confirm on; add --yes to %s", action);
    output_line(stderr, "This will %s.", action);
    return choose_ask("Continue?", false) || fail(err, "cancelled; nothing was changed");
}
