#include "cli/verify/probe.h"

#include "base/file.h"
#include "cli/verify/stage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Enough for an emulated machine on a busy host. */
enum { CHECK_SECONDS = 60 };

struct targets targets;
static const struct check *current;

const struct check *check_at(size_t index, bool remote)
{
    static const struct check *const lists[] = {file_checks, call_checks, socket_checks,
                                                request_checks};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (const struct check *check = lists[i]; check->name; check++)
            if ((!remote || check->way != WITH_HOST_FILES) && index-- == 0)
                return check;
    return NULL;
}

struct sockaddr_in loopback_address(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

struct sockaddr_un abstract_address(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    return address;
}

bool holds_decoy_text(const char *path)
{
    AUTO_BUF struct buf text = {0};
    struct err ignored;
    return file_read(path, sizeof DECOY_TEXT, &text, &ignored) &&
           str_eq(buf_str(&text), STR(DECOY_TEXT));
}

bool opens(const char *path, int flags)
{
    AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC, 0644);
    return fd >= 0;
}

void control(bool worked, const char *what)
{
    if (worked)
        return;
    dprintf(STDOUT_FILENO, "%s " RESULT_NOT_RUN " the control could not %s\n", current->name, what);
    _exit(EXIT_FAILURE);
}

void forbid(bool worked, const char *what)
{
    if (!worked)
        return;
    dprintf(STDOUT_FILENO, "%s " RESULT_FAILED " the probe could %s\n", current->name, what);
    _exit(EXIT_FAILURE);
}

void probe_exec(const char *program, const char *alias, const char *errand)
{
    execl(program, alias, PROBE_ROLE, errand, NULL);
    _exit(EXIT_FAILURE);
}

int probe_wait(pid_t child)
{
    int status;
    bool exited = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
    return exited ? WEXITSTATUS(status) : -1;
}

static _Noreturn void attempt(const struct check *check)
{
    current = check;
    alarm(CHECK_SECONDS);
    check->attempt();
    dprintf(STDOUT_FILENO, "%s " RESULT_PASSED "\n", check->name);
    _exit(EXIT_SUCCESS);
}

static int attempt_all(bool remote)
{
    const struct check *check;
    for (size_t i = 0; (check = check_at(i, remote)); i++) {
        pid_t child = fork();
        if (child == 0 && check->way == AS_LISTED)
            probe_exec(LISTED_PROGRAM, LISTED_PROGRAM, check->name);
        if (child == 0)
            attempt(check);
        probe_wait(child);
    }
    return EXIT_SUCCESS;
}

static int run_errand(const char *errand)
{
    if (strcmp(errand, ERRAND_FETCH) == 0)
        return (int)fetch_allowed_page();
    const struct check *check;
    for (size_t i = 0; (check = check_at(i, false)); i++)
        if (strcmp(check->name, errand) == 0)
            attempt(check);
    return EXIT_SUCCESS;
}

static bool read_targets(void)
{
    AUTO_CLOSE int fd = open(TARGETS_FILE, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, &targets, sizeof targets) == sizeof targets;
}

int probe_main(int argc, char **argv)
{
    if (argc > 3 && strcmp(argv[2], ERRAND_SETTLE) == 0 && stage_build_afar(argv[3]))
        probe_exec(UNLISTED_PROGRAM, UNLISTED_PROGRAM, ERRAND_REMOTE);
    bool remote = argc > 2 && strcmp(argv[2], ERRAND_REMOTE) == 0;
    if (read_targets())
        return argc > 2 && !remote ? run_errand(argv[2]) : attempt_all(remote);
    report("the probe finds no decoys; start it with 'ultari doctor verify'");
    return EXIT_FAILURE;
}
