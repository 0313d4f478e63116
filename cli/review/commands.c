/* `diff`, `apply` and `discard`. */
#include "cli/commands.h"

#include "base/pathname.h"
#include "base/pathwalk.h"
#include "cli/output.h"
#include "cli/review/review.h"

#include <sys/file.h>

enum { CONFLICTS_SHOWN = 20 };

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Choosing */

/* By name alone, since it may not exist yet, and a link in it may be about to go. */
static const char *absolute(const struct held *held, const char *typed)
{
    struct pathwalk here = {0};
    bool inside = pathwalk_from_here(&here, ".") && path_in(here.real, held->workdir);
    const char *from = typed[0] == '/' ? "" : inside ? here.real : held->workdir;
    return pathname_tidy(held->arena, str_from(arena_printf(held->arena, "%s/%s", from, typed)));
}

static bool choose(struct held *held, const struct args *args, struct err *err)
{
    for (size_t i = 0; i < held->count; i++)
        held->changes[i].chosen = args->operand_count == 1;
    for (size_t k = 1; k < args->operand_count; k++) {
        const char *typed = args->operands[k];
        const char *path = held->count && *typed ? absolute(held, typed) : NULL;
        bool found = false;
        for (size_t i = 0; path && i < held->count; i++)
            if (path_in(held->changes[i].path, path))
                found = held->changes[i].chosen = true;
        if (!found)
            return fail(err, "'%s' has no change at '%.300s'; see 'ultari diff %s'", held->name,
                        typed, held->name);
    }
    return true;
}

/* A file needs the folders that lead to it, and a part of a repository needs the rest. */
static void choose_needs(struct held *held)
{
    bool git = false;
    for (size_t i = 0; i < held->count; i++)
        git |= held->changes[i].chosen && held->changes[i].in_git;
    for (size_t i = held->count; i-- > 0;) {
        struct held_change *change = &held->changes[i];
        change->chosen |= git && change->in_git && strstr(change->path, "/objects/");
        struct str path = str_from(change->path);
        struct held_change *folder = map_get(&held->by_path, pathname_folder(path));
        if (change->chosen && folder && S_ISDIR(folder->mode) && !S_ISDIR(folder->before.mode))
            folder->chosen = true;
    }
}

static bool open_ended(struct held *held, const char *name, struct err *err)
{
    return held_open(held, name, err) &&
           (!held->running ||
            fail(err, "sandbox '%s' is still running; let it end, or use 'ultari sandbox stop %s'",
                 name, name));
}

/* diff */

static const char *kind_of(const struct held_change *change)
{
    if (!change->mode || !change->before.mode)
        return change->mode ? "added" : "deleted";
    return (change->mode ^ change->before.mode) & S_IFMT ? "replaced" : "modified";
}

static const char *type_of(uint64_t mode)
{
    return S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : S_ISREG(mode) ? "file" : "special";
}

static const char *problem_of(const struct held_change *change, enum held_state state)
{
    return state == HELD_CONFLICT ? "changed on the host meanwhile" : screen_reason(change->bar);
}

/* Any folder can be made to look like a bare repository, which must not hide what is in it. */
static bool is_gits_own(const struct held *held, const struct held_change *change)
{
    const char *path = change->path;
    return change->in_git && (!path_in(path, held->workdir) ||
                              strstr(path + strlen(held->workdir), "/.git/") != NULL);
}

static void describe(const struct held *held, const struct held_change *change,
                     enum held_state state, struct json out)
{
    static const char *const states[] = {"ready", "conflict", "refused"};
    json_add_text(out, "path", held_shown(held, change));
    json_add_text(out, "change", kind_of(change));
    json_add_text(out, "type", type_of(change->mode ? change->mode : change->before.mode));
    json_add_text(out, "mode",
                  change->mode ? arena_printf(held->arena, "%03o", change->mode & 0777) : NULL);
    json_add_bool(out, "git", is_gits_own(held, change));
    json_add_text(out, "state", states[state]);
    json_add_text(out, "reason", problem_of(change, state));
}

/* Of a repository, only branches, tags and settings mean something to a reader. */
static bool is_bookkeeping(const struct held *held, const struct held_change *change)
{
    bool is_ref = strstr(change->path, "/refs/") && !strstr(change->path, "/logs/");
    return is_gits_own(held, change) &&
           (S_ISDIR(change->mode) ||
            !(is_ref || change->role == GIT_HEAD || change->role == GIT_CONFIG));
}

static void print_change(const struct held *held, const struct held_change *change,
                         enum held_state state)
{
    AUTO_BUF struct buf note = {0};
    uint64_t old = change->before.mode, new = change->mode;
    if (S_ISLNK(new)) {
        AUTO_SIDES struct sides sides = sides_open(held, change);
        buf_add(&note, STR(" -> "));
        (void)!side_read(sides.upper, sides.name, PATH_MAX, &note);
    } else if (old && new && !((old ^ new) & S_IFMT) && ((old ^ new) & 0777)) {
        buf_printf(&note, " (mode %03o to %03o)", (unsigned)old & 0777, (unsigned)new & 0777);
    }
    const char *label = state == HELD_READY ? kind_of(change)
                        : change->bar       ? "REFUSED"
                                            : "CONFLICT";
    if (state != HELD_READY)
        buf_printf(&note, " (%s; %s)", kind_of(change), problem_of(change, state));
    output_line(stdout, "%-9s %s%s%s", label, held_shown(held, change),
                S_ISDIR(new ? new : old) ? "/" : "", buf_cstr(&note));
}

static void show_list(const struct held *held, const struct args *args)
{
    const char *format = args_value(args, "output");
    bool plain = !format || strcmp(format, "table") == 0;
    struct json all = json_object(held->arena);
    json_add_text(all, "name", held->name);
    json_add_text(all, "workdir", held->workdir);
    json_add_bool(all, "running", held->running);
    struct json changes = json_add_array(all, "changes");
    size_t unlisted = 0;
    for (size_t i = 0; i < held->count; i++) {
        const struct held_change *change = &held->changes[i];
        enum held_state state = change->chosen ? held_state_of(held, change) : HELD_MOOT;
        if (state == HELD_MOOT)
            continue;
        if (!plain)
            describe(held, change, state, json_add_object(changes, NULL));
        else if (state == HELD_READY && is_bookkeeping(held, change))
            unlisted++;
        else
            print_change(held, change, state);
    }
    if (!output_structured(args, json_freeze(all)) && unlisted)
        output_line(stdout, "and %zu of git's own files, such as objects and logs", unlisted);
}

static bool show_patch(const struct held *held, bool raw, struct err *err)
{
    for (size_t i = 0; i < held->count; i++) {
        const struct held_change *change = &held->changes[i];
        AUTO_BUF struct buf text = {0};
        if (!change->chosen || is_gits_own(held, change) || change->bar)
            continue;
        if (!held_patch(held, change, raw, &text, err))
            return false;
        (void)fwrite(buf_str(&text).ptr, 1, text.len, stdout);
    }
    return true;
}

static bool show_reviews(struct args *args, struct err *err)
{
    const char **names;
    if (!held_names(&args->arena, &names, err))
        return false;
    struct json all = json_object(&args->arena);
    json_add_texts(all, "reviews", names);
    if (output_structured(args, json_freeze(all)))
        return true;
    if (!*names)
        report("no changes wait for review; 'ultari run --review' holds them back");
    for (; *names; names++)
        output_line(stdout, "%s", *names);
    return true;
}

static int diff(struct args *args, struct err *err)
{
    if (!args->operand_count)
        return show_reviews(args, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    AUTO_HELD(held, &args->arena);
    if (!held_open(&held, args->operands[0], err) || !held_load(&held, err) ||
        !choose(&held, args, err))
        return EXIT_FAILURE;
    flock(held.folder, LOCK_UN); /* a pager may keep this waiting */
    if (args_has(args, "patch") || args_has(args, "raw"))
        return show_patch(&held, args_has(args, "raw"), err) ? EXIT_SUCCESS : EXIT_FAILURE;
    show_list(&held, args);
    return EXIT_SUCCESS;
}

/* apply and discard */

static size_t report_chosen(const struct held *held, enum held_state wanted)
{
    size_t count = 0;
    for (size_t i = 0; i < held->count; i++) {
        const struct held_change *change = &held->changes[i];
        if (change->chosen && !change->settled && held_state_of(held, change) == wanted &&
            count++ < CONFLICTS_SHOWN)
            report("%s: %s", held_shown(held, change), problem_of(change, wanted));
    }
    return count;
}

static void sum_up(const struct held *held, const char *verb)
{
    size_t settled = 0;
    for (size_t i = 0; i < held->count; i++)
        settled += held->changes[i].settled;
    output_line(stdout, "%s %zu change%s; %zu left.", verb, settled, plural(settled),
                held->count - settled);
}

static bool apply_chosen(struct held *held, bool force, struct err *err)
{
    choose_needs(held);
    size_t count = force ? 0 : report_chosen(held, HELD_CONFLICT);
    if (count)
        return fail(err,
                    "nothing was applied, as the host has changed %zu of these paths; name the "
                    "others, drop these with 'ultari discard %s PATH', or overwrite them with "
                    "--force",
                    count, held->name);
    if (!held_land(held, force, err) || !held_save(held, err))
        return false;
    sum_up(held, "Applied");
    count = report_chosen(held, HELD_BARRED);
    return !count || fail(err,
                          "%zu change%s can never be applied; drop what is left with 'ultari "
                          "discard %s'",
                          count, plural(count), held->name);
}

static int apply(struct args *args, struct err *err)
{
    AUTO_HELD(held, &args->arena);
    return open_ended(&held, args->operands[0], err) && held_load(&held, err) &&
                   choose(&held, args, err) && apply_chosen(&held, args_has(args, "force"), err)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

static int discard(struct args *args, struct err *err)
{
    AUTO_HELD(held, &args->arena);
    if (!open_ended(&held, args->operands[0], err))
        return EXIT_FAILURE;
    if (args->operand_count == 1) {
        if (!held_remove(&held, err))
            return EXIT_FAILURE;
        output_line(stdout, "Discarded the changes of '%s'.", held.name);
        return EXIT_SUCCESS;
    }
    if (!held_load(&held, err) || !choose(&held, args, err))
        return EXIT_FAILURE;
    for (size_t i = 0; i < held.count; i++)
        held.changes[i].settled = held.changes[i].chosen;
    if (!held_save(&held, err))
        return EXIT_FAILURE;
    sum_up(&held, "Discarded");
    return EXIT_SUCCESS;
}

void review_conclude(struct held *run)
{
    AUTO_HELD(held, run->arena);
    struct err err;
    const char *name = run->name;
    flock(run->claim, LOCK_UN);
    if (!held_open(&held, name, &err) || !held_load(&held, &err))
        report("%s", err.text);
    else if (held.count)
        report("%zu change%s held for review; see 'ultari diff %s', then 'ultari apply %s' or "
               "'ultari discard %s'",
               held.count, plural(held.count), name, name, name);
    else if (held.since_ns)
        report("nothing changed, so there is nothing to review");
}

const struct command command_diff = {
    .name = "diff",
    .summary = "Show what a run with --review changed; with no name, list such runs",
    .operands = "[NAME [PATH...]]",
    .max_operands = SIZE_MAX,
    .offline = true,
    .flags =
        (const struct flag[]){
            {.name = "patch", .letter = 'p', .excludes = "output", .help = "As a unified diff"},
            {.name = "raw",
             .excludes = "output",
             .help = "The same with control characters as they are, for 'git apply'"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "diff demo --patch",
    .run = diff,
};

const struct command command_apply = {
    .name = "apply",
    .summary = "Write the changes of a run with --review to its checkout",
    .operands = "NAME [PATH...]",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .offline = true,
    .flags =
        (const struct flag[]){
            {.name = "force", .help = "Even over what the host has changed meanwhile"},
            {0},
        },
    .example = "apply demo src",
    .run = apply,
};

const struct command command_discard = {
    .name = "discard",
    .summary = "Drop the changes of a run with --review",
    .operands = "NAME [PATH...]",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .offline = true,
    .example = "discard demo",
    .run = discard,
};
