#include "drivers/programs.h"

#include "base/file.h"
#include "base/pathname.h"
#include "base/pathwalk.h"
#include "base/shebang.h"
#include "drivers/toolchains.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACKAGES "/node_modules/"

struct program {
    const struct programs *programs;
    const char *named, *real; /* NULL if there is none */
    bool planted;             /* a sandbox may have written a link on the way */
};

static bool list_covers(const struct program_list *list, const char *path)
{
    for (size_t i = 0; i < list->count; i++)
        if (path_in(path, list->items[i]))
            return true;
    return false;
}

bool programs_lists(const struct programs *programs, const char *path, bool only_writable)
{
    if (programs->workdir && programs->policy->filesystem.include_workdir &&
        path_in(path, programs->workdir))
        return true;
    /* The sandbox's /tmp is its own, so what is in the host's is not there. */
    FOR_EACH(listed, programs->policy->paths)
        if ((listed->writable || !only_writable) && !str_eq(listed->path, STR("/tmp")) &&
            path_in(path, listed->path.ptr))
            return true;
    return !only_writable &&
           (list_covers(&programs->shares, path) || list_covers(&programs->toolchains, path));
}

static void note_link(void *context, const char *link, const char *target)
{
    (void)target;
    struct program *program = context;
    program->planted = program->planted || programs_lists(program->programs, link, true);
}

static struct program locate(const struct programs *programs, const char *path)
{
    struct program program = {programs, .named = path};
    struct pathwalk walk = {.on_link = note_link, .context = &program};
    if (access(path, X_OK) < 0 || !pathwalk(&walk, path) || !S_ISREG(walk.mode))
        return (struct program){0};
    program.real = arena_cstr(programs->arena, str_from(walk.real));
    return program;
}

static bool is_inside(const struct programs *programs, const struct program *program)
{
    return programs_lists(programs, program->named, false) &&
           (programs_lists(programs, program->real, false) || program->planted);
}

/* The one that the sandbox would run, or else the one that the host would. */
static struct program search(const struct programs *programs, struct str name)
{
    struct program first = {0};
    if (!name.len || str_has(name, '/'))
        return str_starts(name, STR("/")) ? locate(programs, arena_cstr(programs->arena, name))
                                          : first;
    for (struct str rest = str_from(programs->search_path), folder;
         str_next(&rest, ':', &folder);) {
        if (!str_starts(folder, STR("/")))
            continue;
        struct program found = locate(
            programs, arena_printf(programs->arena, "%.*s/%.*s", STR_ARG(folder), STR_ARG(name)));
        if (found.real && is_inside(programs, &found))
            return found;
        first = first.real ? first : found;
    }
    return first;
}

/* ".../node_modules/@scope/name" for a file in it; empty for any other. */
static struct str package_of(const char *real)
{
    const char *start = strstr(real, PACKAGES);
    const char *end = start ? strchr(start + strlen(PACKAGES), '/') : NULL;
    if (end && start[strlen(PACKAGES)] == '@')
        end = strchr(end + 1, '/');
    return (struct str){real, end ? (size_t)(end - real) : 0};
}

static struct program interpreter_of(const struct programs *programs, const char *real)
{
    char head[SHEBANG_MAX];
    AUTO_CLOSE int fd = open(real, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t len = read(fd, head, sizeof head);
    return search(programs, shebang_interpreter((struct str){head, len > 0 ? (size_t)len : 0}));
}

static bool is_providers(const struct policy_rule *rule)
{
    return str_starts(rule->key, STR(PROVIDER_PREFIX));
}

/* Does a provider's rule list this file, or something in this npm package? */
static bool is_named(const struct programs *programs, const char *real)
{
    struct str package = package_of(real);
    if (package.len)
        package = str_skip(package, (size_t)(strstr(real, PACKAGES) - real));
    FOR_EACH(rule, programs->policy->rules) {
        if (!is_providers(rule))
            continue;
        FOR_EACH(binary, rule->binaries)
            if ((binary->path.glob && glob_match(binary->path.glob, str_from(real))) ||
                (package.len && str_contains(binary->path.text, package)))
                return true;
    }
    return false;
}

static void share(struct programs *programs, const struct program *program)
{
    struct str package = package_of(program->real);
    programs_push(programs, &programs->shares, program->named);
    programs_push(programs, &programs->shares,
                  package.len ? arena_cstr(programs->arena, package) : program->real);
}

/* Python cannot run without its installation, which is not ours to delimit. */
static bool can_be_shared(const struct program *program)
{
    return program->real && !program->planted &&
           !programs_lists(program->programs, program->real, true) &&
           !str_starts(pathname_last(str_from(program->real)), STR("python"));
}

/* False if it is on the host alone, and stays so. */
static bool bring_in(struct programs *programs, const struct program *program)
{
    if (!program->real || is_inside(programs, program))
        return true;
    if (!can_be_shared(program))
        return false;
    struct program interpreter = interpreter_of(programs, program->real);
    bool is_package = package_of(program->real).len;
    if (!is_named(programs, program->real) &&
        !(is_package && interpreter.real && is_named(programs, interpreter.real)))
        return false;
    share(programs, program);
    if (is_package && can_be_shared(&interpreter) && !is_inside(programs, &interpreter))
        share(programs, &interpreter);
    return true;
}

static bool has_match(const struct programs *programs, const struct policy_pattern *pattern)
{
    struct str text = pattern->text;
    if (str_ends(text, STR("/**")))
        return programs_lists(programs, arena_cstr(programs->arena, text), false) || text.len == 3;
    const char *base = str_consume(&text, STR("**")) && programs->workdir ? programs->workdir : "";
    glob_t matches;
    bool any = false;
    if (glob(arena_printf(programs->arena, "%s%.*s", base, STR_ARG(text)), 0, NULL, &matches) != 0)
        return false;
    for (size_t i = 0; i < matches.gl_pathc; i++)
        any = any || programs_lists(programs, matches.gl_pathv[i], false);
    globfree(&matches);
    return any;
}

static bool any_matches(const struct policy_binary *binaries, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++)
        if (binaries[i].path.glob && glob_match(binaries[i].path.glob, str_from(path)))
            return true;
    return false;
}

bool programs_has_any(const struct programs *programs, const struct policy_binary *binaries,
                      size_t count)
{
    for (size_t i = 0; i < programs->shares.count; i++)
        if (any_matches(binaries, count, programs->shares.items[i]))
            return true;
    for (size_t i = 0; i < count; i++) {
        struct program found = search(programs, pathname_last(binaries[i].path.text));
        if ((found.real && is_inside(programs, &found) &&
             any_matches(binaries, count, found.real)) ||
            has_match(programs, &binaries[i].path))
            return true;
    }
    return false;
}

static void warn(struct programs *programs, const char *text)
{
    programs_push(programs, &programs->warnings, text);
}

static void find_for_rule(struct programs *programs, const struct policy_rule *rule)
{
    size_t shared_before = programs->shares.count;
    FOR_EACH(binary, rule->binaries) {
        struct program found = search(programs, pathname_last(binary->path.text));
        bring_in(programs, &found);
    }
    if (programs->shares.count == shared_before &&
        !programs_has_any(programs, rule->binaries.items, rule->binaries.count))
        warn(programs, arena_printf(programs->arena,
                                    "no program that rule %s lists is in the sandbox; install one, "
                                    "or add yours to the profile's binaries",
                                    rule->key.ptr));
}

/* With the installation that it belongs to. */
static void bring_in_whole(struct programs *programs, const struct program *program)
{
    if (!program->real || program->planted || is_inside(programs, program))
        return;
    toolchains_add_owner(programs, program->real);
    if (!programs_lists(programs, program->real, true))
        share(programs, program);
}

static void find_with_toolchains(struct programs *programs, const char *command)
{
    toolchains_find(programs);
    struct program found = search(programs, str_from(command));
    bring_in_whole(programs, &found);
    /* The first line of a script that a sandbox can write could name any program of the host. */
    if (found.real && !found.planted && !programs_lists(programs, found.real, true)) {
        struct program interpreter = interpreter_of(programs, found.real);
        bring_in_whole(programs, &interpreter);
    }
    toolchains_pass_variables(programs);
}

void programs_find(struct programs *programs, const char *command)
{
    if (programs->with_toolchains)
        find_with_toolchains(programs, command);
    FOR_EACH(rule, programs->policy->rules)
        if (is_providers(rule))
            find_for_rule(programs, rule);
    if (programs->with_toolchains)
        return;
    struct program found = search(programs, str_from(command));
    if (!bring_in(programs, &found) && !programs_lists(programs, found.real, false))
        warn(programs, arena_printf(programs->arena,
                                    "%s is outside the sandbox; list it, and the folders that it "
                                    "needs, under filesystem_policy.read_only in a --policy",
                                    found.named));
}
