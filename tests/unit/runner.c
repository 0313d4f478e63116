/* The main function of every unit test program: NAME_test [FILTER...] runs the tests whose
 * "NAME.test" contains a filter, each in a child process. */
#include "tests/unit/check.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { EMULATION_SLOWS_BY = 5 };

enum outcome { FAILED, PASSED, SKIPPED, OUTCOMES };

/* Shared with the test's processes: an exit status alone would pass a test that exits early. */
struct report {
    enum outcome outcome;
    bool check_failed;
    char skip_reason[256];
};

static struct check_test *first_test, **next_test = &first_test;
static struct report *report;
static char tmpdir[PATH_MAX];

const char *__asan_default_options(void)
{
    return "detect_stack_use_after_return=1:allocator_may_return_null=1";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

void check_register(struct check_test *test)
{
    *next_test = test;
    next_test = &test->next;
}

void check_fail(const char *file, int line, const char *format, ...)
{
    report->check_failed = true;
    va_list args;
    va_start(args, format);
    printf("%s:%d: ", file, line);
    vprintf(format, args);
    putchar('\n');
    va_end(args);
    _exit(EXIT_FAILURE);
}

void check_skip(const char *reason)
{
    report->outcome = SKIPPED;
    snprintf(report->skip_reason, sizeof report->skip_reason, "%s", reason);
    _exit(EXIT_SUCCESS);
}

const char *check_tmpdir(void)
{
    return tmpdir;
}

static void require(bool ok, const char *what)
{
    if (!ok) {
        perror(what);
        _exit(EXIT_FAILURE);
    }
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
    (void)st;
    (void)type;
    (void)walk;
    remove(path);
    return 0;
}

__attribute__((noreturn)) static void be_test(const struct check_test *test, int output)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    close(output);
    test->run();
    report->outcome = PASSED;
    exit(EXIT_SUCCESS); /* not _exit: the leak check runs now */
}

/* A clock that stands still while the process waits for a processor, where the kernel counts that.
 */
static double own_seconds(pid_t pid)
{
    char path[64], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/schedstat", pid);
    FILE *file = fopen(path, "re");
    const char *waited_ns = file && fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    if (file)
        fclose(file);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec - (waited_ns ? strtod(waited_ns, NULL) / 1e9 : 0);
}

/* Waits for the test, ends all that it left running and returns what went wrong, or NULL. */
static const char *await_test(pid_t pid, const sigset_t *child_signal)
{
    const struct timespec pause = {.tv_sec = 1};
    bool emulated = str_from(getenv("EMULATOR")).len;
    double deadline =
        own_seconds(pid) + CHECK_TIMEOUT_SECONDS * (emulated ? EMULATION_SLOWS_BY : 1);
    int status = 0;
    bool timed_out = false;
    while (waitpid(pid, &status, timed_out ? 0 : WNOHANG) == 0) {
        timed_out = sigtimedwait(child_signal, NULL, &pause) < 0 && own_seconds(pid) > deadline;
        if (timed_out)
            kill(pid, SIGKILL);
    }
    kill(-pid, SIGKILL);

    if (timed_out)
        return "timed out";
    if (report->check_failed)
        return "a check failed";
    if (WIFSIGNALED(status))
        return strsignal(WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return "exited with an error";
    return report->outcome == FAILED ? "exited before its end" : NULL;
}

static void show_output(int output)
{
    char chunk[4096];
    lseek(output, 0, SEEK_SET);
    for (ssize_t len; (len = read(output, chunk, sizeof chunk)) > 0;)
        fwrite(chunk, 1, (size_t)len, stdout);
}

static enum outcome run_test(const struct check_test *test, const char *name)
{
    *report = (struct report){0};
    const char *tmp = getenv("TMPDIR");
    snprintf(tmpdir, sizeof tmpdir, "%s/ultari-unit-XXXXXX", tmp ? tmp : "/tmp");
    require(mkdtemp(tmpdir), tmpdir);
    int output = memfd_create("output", 0);
    require(output >= 0 && fcntl(output, F_SETFL, O_APPEND) == 0, "memfd_create");

    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    pid_t pid = fork();
    require(pid >= 0, "fork");
    if (pid == 0)
        be_test(test, output);

    const char *fault = await_test(pid, &child_signal);
    if (fault) {
        printf("FAIL %s: %s\n", name, fault);
        show_output(output);
    } else if (report->outcome == SKIPPED) {
        printf("SKIP %s: %s\n", name, report->skip_reason);
    }
    close(output);
    nftw(tmpdir, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return fault ? FAILED : report->outcome;
}

static bool selected(const char *name, char **filters)
{
    for (char **filter = filters; *filter; filter++)
        if (strstr(name, *filter))
            return true;
    return !*filters;
}

int main(int argc, char **argv)
{
    (void)argc;
    setvbuf(stdout, NULL, _IONBF, 0);
    report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(report != MAP_FAILED, "mmap");

    int count[OUTCOMES] = {0};
    for (const struct check_test *test = first_test; test; test = test->next) {
        const char *suite = strrchr(test->file, '/') + 1;
        char name[256];
        snprintf(name, sizeof name, "%.*s.%s", (int)(strlen(suite) - strlen("_test.c")), suite,
                 test->name);
        if (selected(name, argv + 1))
            count[run_test(test, name)]++;
    }
    printf("%d passed, %d failed, %d skipped\n", count[PASSED], count[FAILED], count[SKIPPED]);
    return count[FAILED] ? EXIT_FAILURE : EXIT_SUCCESS;
}
