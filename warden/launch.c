#include "warden/launch.h"

#include "base/capabilities.h"
#include "base/file.h"
#include "base/landlock.h"
#include "base/signals.h"
#include "warden/floor.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

#define OWN_EXECUTABLE "/proc/self/exe"

enum { CHILD_STACK = 64 << 10, SHELL_WORDS = 4 };

/* The child shares our memory until it executes, so it allocates nothing and leaves its failure
 * here. */
struct child {
    struct launch *launch;
    const char **argv; /* with a spare slot in front, for an interpreter */
    const char *failed_step;
    int error;
    bool found;   /* the file exists */
    bool gave_up; /* earlier tries leave `error` set even if a later one runs */
};

static const char *variable(const char *const *env, struct str prefix, const char *fallback)
{
    for (; *env; env++)
        if (str_starts(str_from(*env), prefix))
            return *env + prefix.len;
    return fallback;
}

static const char *default_shell(const char *const *env)
{
    const char *shell = variable(env, STR("SHELL="), "");
    if (access(shell, X_OK) == 0)
        return shell;
    return access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

/* The system's profile is not worth a shell: the sandbox has its creator's variables already. */
static bool has_profile(const char *const *env)
{
    static const char *const names[] = {".bash_profile", ".bash_login", ".profile"};
    AUTO_CLOSE int home = open(variable(env, STR("HOME="), ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; home >= 0 && i < ARRAY_LEN(names); i++)
        if (faccessat(home, names[i], F_OK, 0) == 0)
            return true;
    return false;
}

static bool is_shell_command(const char *name)
{
    return str_choice(".|:|alias|builtin|cd|command|compgen|declare|eval|exec|exit|export|hash|"
                      "read|set|shopt|source|times|trap|type|ulimit|umask|unset|wait",
                      str_from(name)) >= 0;
}

/* Puts what must come before the command's own words in argv, and returns how many those are. */
static size_t add_shell(const struct msg_spawn *spawn, const char **argv)
{
    bool login = spawn->way == SPAWN_LOGIN_SHELL;
    if (!cstr_list_count(spawn->argv)) {
        argv[0] = default_shell(spawn->env);
        argv[1] = login ? "-l" : NULL;
        return 2;
    }
    bool profiled = login && has_profile(spawn->env);
    if (!profiled && !((login || spawn->way == SPAWN_SHELL) && is_shell_command(spawn->argv[0])))
        return 0;
    argv[0] = argv[3] = default_shell((const char *const[]){NULL});
    argv[1] = profiled ? "-lc" : "-c";
    argv[2] = is_shell_command(spawn->argv[0]) ? "\"$@\"" : "exec \"$@\"";
    return SHELL_WORDS;
}

static bool place_stdio(const int stdio[STDIO_COUNT])
{
    for (int i = 0; i < STDIO_COUNT; i++)
        if (stdio[i] >= 0 && dup2(stdio[i], i) < 0)
            return false;
    fd_close_others(STDIO_COUNT, NULL, 0);
    for (int i = 0; i < STDIO_COUNT; i++)
        if (stdio[i] < 0)
            close(i);
    return true;
}

static bool drop_privileges(void)
{
    /* Without CAP_SETPCAP this stops at once, and no_new_privs keeps the set from mattering. */
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0L, 0L, 0L) == 0;)
        capability++;
    errno = EPERM;
    return getuid() != 0 && geteuid() != 0 && capabilities_drop() &&
           prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0;
}

static bool apply_limits(const struct rlimit wanted[RLIM_NLIMITS])
{
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        if (syscall(SYS_prlimit64, 0, resource, NULL, &limit) < 0)
            return false;
        /* Counted in the sandbox's user namespace alone. The other half is left to the user's
         * programs and to the warden, so that a fork bomb can still be stopped. In a container
         * our own limit is the engine's, and the wanted one the user's. */
        if (resource == RLIMIT_NPROC)
            limit.rlim_max = size_min(size_min(limit.rlim_cur, wanted[resource].rlim_cur) / 2,
                                      FLOOR_THREADS_MAX);
        limit.rlim_max = size_min(wanted[resource].rlim_max, limit.rlim_max);
        limit.rlim_cur = size_min(wanted[resource].rlim_cur, limit.rlim_max);
        if (syscall(SYS_prlimit64, 0, resource, &limit, NULL) < 0)
            return false;
    }
    return true;
}

/* Returns the step that failed, or NULL. */
static const char *prepare(const struct launch *launch)
{
    if (setpgid(0, 0) < 0 ||
        (launch->foreground_of >= 0 && tcsetpgrp(launch->foreground_of, getpid()) < 0))
        return "start a process group";
    if (!drop_privileges() || prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L) < 0)
        return "drop privileges";
    if (!landlock_enforce(launch->ruleset))
        return "apply the Landlock rules";
    if (!capture_confine(launch->capture))
        return "install the system call filter";
    if (!place_stdio(launch->stdio))
        return "set up the standard streams";
    if (!apply_limits(launch->spawn->limits))
        return "apply the resource limits";
    umask(launch->spawn->umask);
    signals_reset();
    return NULL;
}

/* Like a shell, refuses to treat a file with a NUL in its first line as a script. */
static bool may_be_script(const char *path)
{
    char start[128];
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, start, sizeof start);
    struct str text = {start, got < 0 ? 0 : (size_t)got};
    return got >= 0 && !str_has(str_head(text, str_find(text, '\n')), '\0');
}

/* Returns only if folder/name did not run; an empty folder means the name as it is. */
static void try_exec(struct child *child, struct str folder)
{
    char *path = child->launch->program;
    char *const *env = (char *const *)child->launch->spawn->env;
    const char *name = child->argv[0];
    child->found = false;
    child->error = ENAMETOOLONG;
    if (snprintf(path, PATH_MAX, "%.*s%s%s", STR_ARG(folder), folder.len ? "/" : "", name) >=
        PATH_MAX)
        return;
    execve(path, (char *const *)child->argv, env);
    child->error = errno;
    child->found = access(path, F_OK) == 0;
    if (child->error != ENOEXEC || !may_be_script(path))
        return;
    child->argv[-1] = "/bin/sh";
    child->argv[0] = path;
    execve("/bin/sh", (char *const *)child->argv - 1, env);
    child->argv[0] = name;
}

static void search_and_exec(struct child *child)
{
    if (!*child->argv[0] || strchr(child->argv[0], '/')) {
        try_exec(child, STR(""));
        return;
    }
    struct str rest = str_from(variable(child->launch->spawn->env, STR("PATH="), DEFAULT_PATH));
    int first_error = 0;
    for (bool more = true; more;) {
        struct str folder;
        more = str_cut(rest, ':', &folder, &rest);
        try_exec(child, folder.len ? folder : STR("."));
        if (child->found && !first_error)
            first_error = child->error;
    }
    child->found = first_error != 0;
    child->error = child->found ? first_error : ENOENT;
}

static int child_main(void *argument)
{
    struct child *child = argument;
    child->failed_step = prepare(child->launch);
    if (child->failed_step)
        child->error = errno;
    else
        search_and_exec(child);
    child->gave_up = true;
    _exit(JOB_CODE_NOT_FOUND);
}

/* What a shell would have understood is the usual cause. A variable's value may be a secret. */
static void explain_not_found(const char *const *argv, struct err *err)
{
    const char *name = argv[0];
    const char *remedy = "check the name and PATH, and that the policy lists its folder";
    size_t shown = strcspn(name, "=");
    if (name[0] != '/' && strchr(name, ' '))
        remedy = "give its words one by one, or the whole line to 'sh -c'";
    else if (name[shown])
        remedy = "set a variable with --env, before '--'";
    else if (argv[1] && strcmp(argv[1], "--") == 0)
        remedy = "if it is a value, put its own option before it";
    err_set(err, "%.*s%s: command not found in the sandbox; %s", (int)size_min(shown, 200), name,
            name[shown] ? "=..." : "", remedy);
}

static uint8_t explain(const struct child *child, struct err *err)
{
    const char *name = child->argv[0], *cause = strerror(child->error);
    if (child->failed_step) {
        err_set(err, "cannot %s: %s; run 'ultari doctor check'", child->failed_step, cause);
        return JOB_CODE_FAILURE;
    }
    if (child->error == ENOENT && child->found)
        err_set(
            err,
            "%.200s: its interpreter is not in the sandbox; check its #! line, and that "
            "the policy lists the interpreter's folder, or /usr and /lib for a compiled program",
            name);
    else if (child->error == ENOENT)
        explain_not_found((const char *const *)child->argv, err);
    else if (child->error == EACCES)
        err_set(err, "%.200s: %s; it must be an executable file in a folder that the policy lists",
                name, cause);
    else
        err_set(err, "%.200s: cannot execute: %s", name, cause);
    return child->error == ENOENT ? JOB_CODE_NOT_FOUND : JOB_CODE_CANNOT_RUN;
}

pid_t launch(struct launch *launch, struct err *err)
{
    static char stack[CHILD_STACK] __attribute__((aligned(16)));
    const struct msg_spawn *spawn = launch->spawn;
    size_t count = cstr_list_count(spawn->argv);
    AUTO_FREE const char **slots = mem_alloc(count + SHELL_WORDS + 2, sizeof *slots);
    struct child child = {.launch = launch, .argv = slots + 1};
    memcpy((void *)(child.argv + add_shell(spawn, child.argv)), (const void *)spawn->argv,
           count * sizeof *slots);
    if (spawn->way == SPAWN_HELPER) {
        child.argv[0] = OWN_EXECUTABLE;
        if (!landlock_allow(launch->ruleset, OWN_EXECUTABLE, LANDLOCK_READ, err))
            return -1;
    }

    pid_t pid = clone(child_main, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
    if (pid < 0) {
        child.failed_step = "start a process";
        child.error = errno;
    } else if (!child.gave_up) {
        return pid;
    } else {
        waitpid(pid, NULL, 0);
    }
    launch->code = explain(&child, err);
    return -1;
}
