/* --control-fd: each line is a whole settings file, of which the network's lists take effect. */
#include "cli/srt/setup.h"

#include "base/file.h"
#include "cli/policy/api_path.h"
#include "policy/print.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_BYTES = 65536 };

struct control {
    const struct srt_setup *setup;
    const char *sandbox;
    int fd;
    struct buf line;
    bool overlong;
};

bool srt_control_check(int fd, struct err *err)
{
    struct stat st;
    int flags = fcntl(fd, F_GETFL);
    return (flags >= 0 && (flags & O_ACCMODE) != O_WRONLY && fstat(fd, &st) == 0 &&
            !S_ISDIR(st.st_mode)) ||
           fail(err, "--control-fd %d is not open for reading; pass the read end of a pipe", fd);
}

static bool submit(const struct control *c, struct arena *arena, const struct srt_network *network,
                   struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    AUTO_API struct api api = {.arena = arena};
    if (!srt_translate(network, &c->setup->fixed, &policy, err))
        return false;
    struct json body = json_object(arena);
    json_add_str(body, "policy", policy_yaml(policy, arena));
    return api_call(&api, "PUT", policy_api_path(&api, c->sandbox, ""), body, err);
}

/* A line that srt would obey may have been meant to take access away, so if it cannot be obeyed
 * here the network closes. */
static bool apply(const struct control *c, struct str line, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf warnings = {0};
    struct schema_reader reader = {&arena, "the line", &warnings, err};
    struct srt_settings settings;
    bool unsupported = true;
    if (c->overlong)
        err_set(err, "the line is longer than %d MiB", DOC_BYTES_MAX >> 20);
    else if (!str_trim(line).len)
        return true;
    bool sound = !c->overlong && srt_settings_parse(&reader, line, &settings, &unsupported);
    if (sound && submit(c, &arena, &settings.network, err))
        return true;
    if (!sound && !unsupported) {
        report("ignored invalid settings on --control-fd %d, and kept the last: %s", c->fd,
               err->text);
        return true;
    }
    report("closing the network until the next settings on --control-fd %d: %s", c->fd, err->text);
    return submit(c, &arena, &srt_defaults.network, err);
}

static bool take_input(struct control *c, struct str input, struct err *err)
{
    for (struct str piece; input.len;) {
        bool whole = str_cut(input, '\n', &piece, &input);
        c->overlong |= c->line.len + piece.len > DOC_BYTES_MAX;
        if (!c->overlong)
            buf_add(&c->line, piece);
        if (!whole)
            break;
        if (!apply(c, buf_str(&c->line), err))
            return false;
        c->line.len = 0;
        c->overlong = false;
    }
    return true;
}

static bool follow(struct control *c, struct err *err)
{
    for (char space[READ_BYTES];;) {
        ssize_t size = read(c->fd, space, sizeof space);
        if (size == 0)
            return take_input(c, STR("\n"), err);
        if (size > 0 && !take_input(c, (struct str){space, (size_t)size}, err))
            return false;
        if (size < 0 && errno == EAGAIN)
            poll(&(struct pollfd){c->fd, POLLIN, 0}, 1, -1);
        else if (size < 0 && errno != EINTR)
            return fail_errno(err, "cannot read it");
    }
}

pid_t srt_control_start(const struct srt_setup *setup, const char *sandbox, int fd, struct err *err)
{
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        err_set_errno(err, "cannot start to read --control-fd %d", fd);
    if (child)
        return child;
    /* A session of its own, so that Ctrl-C and Ctrl-Z are for the command alone. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    setsid();
    (void)signal(SIGPIPE, SIG_IGN);
    fd_close_others(STDERR_FILENO + 1, &fd, 1);
    if (follow(&(struct control){.setup = setup, .sandbox = sandbox, .fd = fd}, err))
        _exit(EXIT_SUCCESS);
    report("ending the command, since --control-fd %d cannot be obeyed: %s", fd, err->text);
    kill(parent, SIGKILL);
    _exit(EXIT_FAILURE);
}

void srt_control_stop(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}
