#include "cli/access/transfer.h"

#include "base/paths.h"
#include "base/pathwalk.h"
#include "cli/access/gitignore.h"
#include "cli/access/helper.h"
#include "cli/access/reach.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct link_check {
    struct arena *arena;
    const char *suspect;
};

/* A workload writes as the user, so a link is safe only in a folder that the user does not own and
 * cannot write. Root can write any, but shares neither of the two that hold the usual links. */
static void check_link(void *context, const char *link, const char *target)
{
    (void)target;
    struct link_check *check = context;
    struct str path = str_from(link);
    const char *folder = arena_cstr(check->arena, str_head(path, str_find_last(path, '/') + 1));
    struct stat status;
    bool safe = strcmp(folder, "/") == 0 || strcmp(folder, "/home/") == 0 ||
                (stat(folder, &status) == 0 && status.st_uid != geteuid() && geteuid() != 0 &&
                 access(folder, W_OK) < 0);
    if (!safe && !check->suspect)
        check->suspect = arena_cstr(check->arena, path);
}

/* The real path of one that the user typed, which need not exist. */
static bool resolve(struct arena *arena, const char *typed, const char **real, struct err *err)
{
    struct link_check check = {.arena = arena};
    struct pathwalk walk = {.on_link = check_link, .context = &check};
    if (!pathwalk_from_here(&walk, typed) && walk.error != ENOENT)
        return fail(err, "cannot use %s: %s", typed, strerror(walk.error));
    if (check.suspect)
        return fail(err,
                    "%s is a symbolic link that a sandbox could have made; if you mean %s, give "
                    "that path",
                    check.suspect, walk.real);
    *real = arena_cstr(arena, str_from(walk.real));
    return true;
}

/* The last part of a path; "." if that names no entry of a folder. */
static const char *last_part(struct arena *arena, const char *typed, const char **folder)
{
    struct str path = str_from(typed);
    while (path.len > 1 && str_ends(path, STR("/")))
        path.len--;
    size_t slash = str_find_last(path, '/'), start = slash == path.len ? 0 : slash + 1;
    struct str name = str_skip(path, start);
    bool plain = name.len && !str_eq(name, STR(".")) && !str_eq(name, STR(".."));
    *folder = !plain ? typed : start ? arena_cstr(arena, str_head(path, start)) : ".";
    return plain ? arena_cstr(arena, name) : ".";
}

/* Sets the source's folder, which the caller closes, and *path if the source is a folder. */
static bool open_source(struct arena *arena, const char *typed, struct archive_source *source,
                        const char **path, struct err *err)
{
    const char *folder, *state;
    struct stat status;
    *source = (struct archive_source){-1, last_part(arena, typed, &folder), .shown = typed};
    if (!*typed)
        return fail(err, "the path to upload is empty; use . for the current directory");
    if (!resolve(arena, folder, &folder, err) || !paths_state(arena, &state, err))
        return false;
    (void)stat(state, &source->state);
    source->folder = path_open_literal(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
    if (source->folder < 0 ||
        fstatat(source->folder, source->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "cannot upload %s", typed);
    if (strcmp(source->name, ".") != 0)
        folder = arena_printf(arena, "%s/%s", folder[1] ? folder : "", source->name);
    *path = S_ISDIR(status.st_mode) ? folder : NULL;
    return true;
}

bool upload_check(struct arena *arena, const struct upload *upload, struct err *err)
{
    struct archive_source source;
    const char *path;
    bool found = open_source(arena, upload->local, &source, &path, err);
    fd_close(&source.folder);
    return found;
}

bool upload_to(struct arena *arena, const char *sandbox, const struct upload *upload,
               struct err *err)
{
    struct archive_source source;
    const char *path = NULL;
    bool opened = open_source(arena, upload->local, &source, &path, err);
    AUTO_CLOSE int folder = source.folder;
    const char *to = upload->destination && *upload->destination ? upload->destination : ".";
    struct helper helper;
    if (!opened ||
        !helper_start(&helper, arena, sandbox, STDIN_FILENO,
                      (const char *const[]){"ultari", "transfer", "receive", to, source.name, NULL},
                      err))
        return false;
    struct gitignore *ignore = path && !upload->no_git_ignore ? gitignore_new(path) : NULL;
    source.filter = ignore ? gitignore_filter(ignore) : NULL;
    bool sent = archive_write(helper.stream, &source, err);
    gitignore_finish(ignore);
    return helper_finish(&helper, sent, err) &&
           (!source.unreadable || fail(err, "not all of %s could be read", upload->local));
}

static int run_upload(struct args *args, struct err *err)
{
    struct upload upload = {args->operands[1], args_operand(args, 2),
                            args_has(args, "no-git-ignore")};
    /* First, so that operands in the wrong order are not taken for a missing file. */
    AUTO_CLOSE int sandbox = reach_folder(&args->arena, args->operands[0], err);
    if (sandbox < 0 || !upload_to(&args->arena, args->operands[0], &upload, err))
        return EXIT_FAILURE;
    output_line(stderr, "✓ Upload complete");
    return EXIT_SUCCESS;
}

/* The workload decides what a path is, so only the operands can tell what the user expects. */
static bool expects_folder(struct arena *arena, const char *path, const char *destination)
{
    const char *unused, *name = last_part(arena, path, &unused);
    return str_ends(str_from(path), STR("/")) || strcmp(name, ".") == 0 ||
           strcmp(name, last_part(arena, destination, &unused)) == 0;
}

static int run_download(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    const char *path = args->operands[1], *typed = args_operand(args, 2), *unused;
    struct archive_destination to = {.is_folder = str_ends(str_from(typed), STR("/")),
                                     .name = last_part(arena, path, &unused),
                                     .merge = typed != NULL,
                                     .may_mean_file = typed && !expects_folder(arena, path, typed)};
    struct helper helper;
    if (!resolve(arena, typed ? typed : ".", &to.path, err) ||
        !helper_start(&helper, arena, args->operands[0], STDOUT_FILENO,
                      (const char *const[]){"ultari", "transfer", "send", path, NULL}, err) ||
        !helper_finish(&helper, archive_read(helper.stream, &to, err), err))
        return EXIT_FAILURE;
    output_line(stderr, "✓ Download complete");
    return EXIT_SUCCESS;
}

const struct command command_sandbox_upload = {
    .name = "upload",
    .summary = "Copy a file or folder into a sandbox, by default to its work directory",
    .operands = "NAME LOCAL [DEST]",
    .min_operands = 2,
    .max_operands = 3,
    .flags =
        (const struct flag[]){
            {.name = "no-git-ignore", .help = "Also copy what git ignores"},
            {0},
        },
    .example = "sandbox upload demo ./src",
    .run = run_upload,
};

const struct command command_sandbox_download = {
    .name = "download",
    .summary = "Copy a file or folder out of a sandbox's work directory",
    .operands = "NAME PATH [DEST]",
    .min_operands = 2,
    .max_operands = 3,
    .example = "sandbox download demo results ./results",
    .run = run_download,
};
