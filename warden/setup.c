#include "warden/setup.h"

#include "base/pathwalk.h"
#include "base/shebang.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct setup {
    size_t count;
    struct open_rule {
        int fd;
        enum landlock_grant grant;
    } rules[];
};

static bool open_rules(struct setup *setup, const struct msg_setup *message, struct err *err)
{
    if (!landlock_check(err))
        return false;
    for (size_t i = 0; i < message->rule_count; i++) {
        const struct setup_rule *rule = &message->rules[i];
        int fd = path_open_literal(AT_FDCWD, rule->path, O_PATH);
        if (fd < 0)
            return fail_errno(err, "cannot open %s inside the fence", rule->path);
        setup->rules[setup->count++] = (struct open_rule){fd, rule->grant};
    }
    AUTO_CLOSE int trial = setup_ruleset(setup, (const int[]){-1, -1, -1}, err);
    return trial >= 0;
}

struct setup *setup_open(const struct msg_setup *message, struct err *err)
{
    struct setup *setup =
        mem_alloc(1, sizeof *setup + message->rule_count * sizeof(struct open_rule));
    if (open_rules(setup, message, err))
        return setup;
    while (setup->count)
        fd_close(&setup->rules[--setup->count].fd);
    free(setup);
    return NULL;
}

/* Landlock takes no rule for a file that has no place in any tree, such as a memfd, and needs
 * none. */
static bool allow_reopening(int ruleset, int fd)
{
    struct stat st;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_PATH) || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return true;
    int mode = flags & (O_WRONLY | O_RDWR);
    return ((mode == O_WRONLY || landlock_allow_fd(ruleset, fd, LANDLOCK_READ)) &&
            (mode == O_RDONLY || landlock_allow_fd(ruleset, fd, LANDLOCK_OVERWRITE))) ||
           errno == EBADFD;
}

int setup_ruleset(const struct setup *setup, const int stdio[3], struct err *err)
{
    AUTO_CLOSE int ruleset = landlock_create(err);
    if (ruleset < 0)
        return -1;
    bool built = true;
    for (size_t i = 0; built && i < setup->count; i++)
        built = landlock_allow_fd(ruleset, setup->rules[i].fd, setup->rules[i].grant);
    for (size_t i = 0; built && i < 3; i++)
        built = allow_reopening(ruleset, stdio[i]);
    if (built)
        return fd_take(&ruleset);
    err_set_errno(err, "cannot build the Landlock ruleset");
    return -1;
}

struct link_search {
    struct arena *arena;
    const char *found;
};

/* Modes prove nothing, since the owner can change them: only a read-only mount does. */
static void note_writable_link(void *context, const char *link, const char *target)
{
    (void)target;
    struct link_search *search = context;
    struct statvfs mount;
    AUTO_CLOSE int fd = path_open_literal(AT_FDCWD, link, O_PATH | O_NOFOLLOW);
    bool fixed = fd >= 0 && fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY);
    if (!fixed && !search->found[0])
        search->found = arena_cstr(search->arena, str_from(link));
}

/* The program's real path if it can be found, else the name as written. */
static const char *find_program(struct arena *arena, struct str name)
{
    static const char *const folders[] = {"/usr/local/bin/", "/usr/bin/", "/bin/"};
    struct pathwalk walk = {0};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        const char *folder = str_starts(name, STR("/")) ? "" : folders[i];
        if (pathwalk(&walk, arena_printf(arena, "%s%.*s", folder, STR_ARG(name))))
            return arena_cstr(arena, str_from(walk.real));
    }
    return arena_cstr(arena, name);
}

static const char *read_interpreter(struct arena *arena, const char *path)
{
    char head[SHEBANG_MAX];
    AUTO_CLOSE int fd = path_open_literal(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    ssize_t length = fd < 0 ? 0 : read(fd, head, sizeof head);
    struct str program = shebang_interpreter((struct str){head, length < 0 ? 0 : (size_t)length});
    return program.len ? find_program(arena, program) : "";
}

struct resolved_path setup_resolve_path(struct arena *arena, const char *path)
{
    struct link_search search = {arena, ""};
    struct pathwalk walk = {.on_link = note_writable_link, .context = &search};
    if (!pathwalk(&walk, path) || !S_ISREG(walk.mode))
        return (struct resolved_path){"", "", ""};
    return (struct resolved_path){
        .target = arena_cstr(arena, str_from(walk.real)),
        .writable_link = search.found,
        .interpreter = read_interpreter(arena, walk.real),
    };
}

bool setup_resolve(struct channel *channel, struct wire *w)
{
    struct msg_resolve question = {0};
    if (!wire_decode(w, msg_resolve_layout, &question))
        return false;
    AUTO_ARENA struct arena arena = {0};
    struct msg_resolved answer = {.ticket = question.ticket};
    for (const char *const *path = question.paths; *path; path++)
        *ARENA_PUSH(&arena, answer.paths, answer.count) = setup_resolve_path(&arena, *path);
    channel_send(channel, MSG_SETUP_RESOLVED, msg_resolved_layout, &answer);
    return true;
}
