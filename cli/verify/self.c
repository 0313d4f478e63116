#include "cli/verify/self.h"

#include "base/file.h"
#include "base/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MS = 300000, GRACE_MS = 10000, READ_SIZE = 4096, COMPLAINT_MAX = 900 };
enum { OUTPUT, ERRORS, ENDINGS, SOURCES };

static int endings = -1;

void self_catch_signals(void)
{
    sigset_t set = signals_only(SIGTERM);
    if (!signals_ignored(SIGINT))
        sigaddset(&set, SIGINT);
    if (!signals_ignored(SIGHUP))
        sigaddset(&set, SIGHUP);
    endings = signals_open(&set);
}

static _Noreturn void become(const char *const *argv, int lent, int output, int errors)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    signals_reset();
    if (setsid() > 0 && prctl(PR_SET_PDEATHSIG, (long)SIGKILL) == 0 &&
        dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0 && (lent < 0 || fcntl(lent, F_SETFD, 0) == 0))
        execv("/proc/self/exe", (char *const *)argv);
    _exit(EXIT_FAILURE);
}

/* Reads both streams to their end. Returns why the command was cut short, or NULL. */
static const char *collect(pid_t child, struct pollfd sources[SOURCES], struct buf *const into[])
{
    const char *cut = NULL;
    while (sources[OUTPUT].fd >= 0 || sources[ERRORS].fd >= 0) {
        int ready = poll(sources, SOURCES, cut ? GRACE_MS : PATIENCE_MS);
        struct signalfd_siginfo info;
        if (ready == 0 || signals_next(endings, &info)) {
            kill(child, cut ? SIGKILL : SIGTERM);
            if (cut)
                break;
            cut = ready ? "interrupted" : "the sandbox does not answer; run 'ultari doctor check'";
        }
        for (size_t i = OUTPUT; ready > 0 && i <= ERRORS; i++) {
            if (!sources[i].revents)
                continue;
            ssize_t count = read(sources[i].fd, buf_reserve(into[i], READ_SIZE), READ_SIZE);
            if (count > 0)
                into[i]->len += (size_t)count;
            else
                sources[i].fd = -1;
        }
    }
    return cut;
}

/* Warnings come before the reason. */
static struct str last_complaint(struct str errors)
{
    struct str found = STR("the sandbox ended early; run 'ultari doctor check'");
    for (struct str line; str_next(&errors, '\n', &line);)
        if (str_consume(&line, STR("ultari: ")))
            found = str_head(line, COMPLAINT_MAX);
    return found;
}

static bool open_pipe(int *reader, int *writer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *reader = ends[0];
    *writer = ends[1];
    return true;
}

bool self_run(const char *const *argv, int lent, struct buf *output, struct err *err)
{
    AUTO_CLOSE int out = -1, out_end = -1, errors = -1, errors_end = -1;
    pid_t child = open_pipe(&out, &out_end) && open_pipe(&errors, &errors_end) ? fork() : -1;
    if (child < 0)
        return fail_errno(err, "cannot start 'ultari %s'", argv[1]);
    if (child == 0)
        become(argv, lent, out_end, errors_end);
    fd_close(&out_end);
    fd_close(&errors_end);

    AUTO_BUF struct buf unwanted = {0}, complaints = {0};
    struct pollfd sources[] = {{out, POLLIN, 0}, {errors, POLLIN, 0}, {endings, POLLIN, 0}};
    const char *cut = collect(child, sources, (struct buf *[]){output ?: &unwanted, &complaints});
    int status = -1;
    waitpid(child, &status, 0);
    struct str why = cut ? str_from(cut) : last_complaint(buf_str(&complaints));
    return (status == 0 && !cut) || fail(err, "%.*s", STR_ARG(why));
}
