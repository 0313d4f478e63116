/* Each test plays the warden, as PID 1 of new namespaces, and its children the workload. */
#include "base/file.h"
#include "base/signals.h"
#include "base/small_file.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"
#include "warden/freeze.h"
#include "warden/proc.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, CYCLES = 10, EXIT_NO_NAMESPACES = 99 };

static struct {
    atomic_long progress[WORKERS];
    atomic_long surprises, signals_handled;
    atomic_bool go, quit;
} * shared;

static struct freeze freeze;
static struct err failure;

static void on_failed(UNUSED struct freeze *which, const char *why)
{
    err_set(&failure, "%s", why);
}

static void on_child(struct watch *watch, UNUSED uint32_t events)
{
    signals_next(watch->fd, &(struct signalfd_siginfo){0});
    freeze_reap(&freeze);
}

static void as_warden(void (*test)(void))
{
    SKIP_IF_EMULATED("ptrace");
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;
    if (fork() == 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS) < 0)
            _exit(EXIT_NO_NAMESPACES);
        if (fork() != 0)
            _exit(wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
        if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
            _exit(EXIT_NO_NAMESPACES);
        struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
        CHECK(syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0}) == 0);
        static struct watch children = {.ready = on_child};
        sigset_t child = signals_only(SIGCHLD);
        pthread_sigmask(SIG_SETMASK, &child, NULL);
        CHECK(signals_watch(test_loop(), &children, &child, &failure));
        freeze = (struct freeze){.loop = test_loop(), .failed = on_failed};
        test();
        _exit(0);
    }
    CHECK(wait(&status) > 0);
    if (WEXITSTATUS(status) == EXIT_NO_NAMESPACES)
        SKIP("this host allows no user namespace with a /proc of its own");
    CHECK_INT(status, 0);
}

static void enter_floor(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    CHECK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

static pid_t start(void (*workload)(void))
{
    pid_t pid = fork();
    if (pid == 0) {
        enter_floor();
        workload();
        _exit(0);
    }
    return pid;
}

static _Noreturn void *count_for_ever(void *counter)
{
    for (;; usleep(100))
        ++*(atomic_long *)counter;
}

static void await_progress(int workers)
{
    for (int i = 0; i < workers; i++)
        for (long before = shared->progress[i]; shared->progress[i] == before;)
            loop_step(test_loop(), 1);
}

static void check_still(void)
{
    RUN_UNTIL(freeze.settled || failure.text[0]);
    CHECK_STR(failure.text, "");
    long before[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        before[i] = shared->progress[i];
    usleep(10000);
    for (int i = 0; i < WORKERS; i++)
        CHECK_INT(shared->progress[i], before[i]);
}

static void cycle(int workers)
{
    for (int i = 0; i < CYCLES; i++) {
        await_progress(workers);
        freeze_set(&freeze, true);
        for (; !freeze.settled && !failure.text[0]; loop_step(test_loop(), 1))
            test_expire_timers();
        check_still();
        freeze_set(&freeze, false);
    }
    await_progress(workers);
    CHECK_INT(shared->surprises, 0);
}

static void threads_with_a_timer(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec often = {{0, 1000000}, {0, 1000000}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &often, NULL) == 0);
    CHECK(pthread_create(&(pthread_t){0}, NULL, count_for_ever, &shared->progress[0]) == 0);
    count_for_ever(&shared->progress[1]);
}

static void ever_new_pid(void)
{
    for (;; shared->progress[2]++)
        if (syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L) > 0)
            syscall(SYS_exit_group, 0);
}

static void restless(void)
{
    start(threads_with_a_timer);
    start(ever_new_pid);
    cycle(3);
}

TEST(threads_timers_and_a_fork_loop_stand_still_and_go_on)
{
    as_warden(restless);
}

static void *replace_program(UNUSED void *nothing)
{
    execl("/bin/true", "true", NULL);
    return NULL;
}

static void executes_from_threads(void)
{
    for (int status;; shared->progress[0]++) {
        if (fork() == 0) {
            for (int i = 0; i < WORKERS; i++)
                pthread_create(&(pthread_t){0}, NULL, count_for_ever, &shared->progress[1]);
            pthread_create(&(pthread_t){0}, NULL, replace_program, NULL);
            pause();
        }
        shared->surprises += wait(&status) < 0 || status != 0;
    }
}

static void executions(void)
{
    start(executes_from_threads);
    cycle(1);
}

TEST(a_thread_may_be_replacing_its_process_meanwhile)
{
    as_warden(executions);
}

static void watchful_parent(void)
{
    int status;
    pid_t stopped = fork();
    if (stopped == 0)
        _exit(kill(getpid(), SIGSTOP) + 7);
    CHECK(waitpid(stopped, &status, WUNTRACED) == stopped && WIFSTOPPED(status));
    if (fork() == 0)
        count_for_ever(&shared->progress[0]);
    for (; !shared->quit; usleep(100), shared->progress[1]++)
        shared->surprises += waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED) != 0;
    CHECK(kill(stopped, SIGCONT) == 0 && waitpid(stopped, &status, 0) == stopped);
    shared->progress[3] = WEXITSTATUS(status);
}

static void job_control(void)
{
    start(watchful_parent);
    cycle(2);
    shared->quit = true;
    RUN_UNTIL(shared->progress[3]);
    CHECK_INT(shared->progress[3], 7);
}

TEST(a_parent_sees_nothing_and_a_stopped_child_stays_stopped)
{
    as_warden(job_control);
}

#ifdef __x86_64__
static void waits_in_epoll(void)
{
    for (int epoll = epoll_create1(0);; shared->progress[0]++)
        shared->surprises += epoll_wait(epoll, &(struct epoll_event){0}, 1, 5) != 0;
}

static void interruptions(void)
{
    start(waits_in_epoll);
    cycle(1);
}

TEST(a_waiting_call_is_not_interrupted)
{
    as_warden(interruptions);
}
#endif

static void count_signal(UNUSED int signal)
{
    shared->signals_handled++;
}

static void signals_itself(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal}, NULL);
    for (long sent = 1;; sent++, shared->progress[0]++) {
        CHECK(kill(getpid(), SIGRTMIN) == 0);
        shared->surprises += shared->signals_handled != sent;
    }
}

/* Thawing at once also leaves threads that have yet to stop. */
static void signals(void)
{
    start(signals_itself);
    for (int i = 0; i < 50; i++) {
        await_progress(1);
        freeze_set(&freeze, true);
        freeze_set(&freeze, false);
    }
    cycle(1);
}

TEST(no_signal_is_lost_or_doubled)
{
    as_warden(signals);
}

static void late_command(void)
{
    if (fork() == 0) {
        while (!shared->go)
            usleep(100);
        start(threads_with_a_timer);
        pause();
    }
    freeze_set(&freeze, true);
    RUN_UNTIL(freeze.settled);
    shared->go = true;
    RUN_UNTIL(proc_newest() > 2 && proc_number(AT_FDCWD, "/proc/3/status", "TracerPid", 10) == 1);
    check_still();
    freeze_set(&freeze, false);
    await_progress(2);
}

TEST(a_command_that_starts_meanwhile_is_frozen_too)
{
    as_warden(late_command);
}

static void untraceable(void)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0);
    count_for_ever(&shared->progress[0]);
}

static void await_failure(void)
{
    for (; !failure.text[0]; loop_step(test_loop(), 0))
        test_expire_timers();
}

static void refusal(void)
{
    start(untraceable);
    await_progress(1);
    freeze_set(&freeze, true);
    await_failure();
    CHECK_CONTAINS(failure.text, "cannot freeze the workload");
    CHECK_CONTAINS(failure.text, "must allow ptrace");
}

TEST(a_process_that_cannot_be_held_is_a_failure)
{
    as_warden(refusal);
}

static void counts(void)
{
    count_for_ever(&shared->progress[0]);
}

/* With one to spare it can list the processes, but not their threads. */
static void leave_descriptors(rlim_t spare)
{
    struct rlimit limit;
    int lowest = dup(STDERR_FILENO);
    CHECK(close(lowest) == 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = (rlim_t)lowest + spare;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static void blind_freeze(void)
{
    start(counts);
    await_progress(1);
    leave_descriptors(0);
    freeze_set(&freeze, true);
    await_failure();
    CHECK(!freeze.settled);
    CHECK_CONTAINS(failure.text, "cannot freeze the workload");
}

static void blind_thaw(void)
{
    start(counts);
    await_progress(1);
    freeze_set(&freeze, true);
    check_still();
    leave_descriptors(1);
    freeze_set(&freeze, false);
    CHECK_CONTAINS(failure.text, "cannot thaw the workload");
}

TEST(threads_that_cannot_be_listed_are_a_failure)
{
    as_warden(blind_freeze);
    as_warden(blind_thaw);
}

/* Like a call that waits for the supervisor, this wait ends for no signal but SIGKILL. */
static void waits_for_its_child(void)
{
    if (syscall(SYS_clone, (long)(CLONE_VFORK | SIGCHLD), 0L, 0L, 0L, 0L) == 0) {
        for (; !shared->go; usleep(100))
            shared->progress[0]++;
        syscall(SYS_exit_group, 0);
    }
    counts();
}

static void long_call(void)
{
    pid_t parent = start(waits_for_its_child);
    await_progress(1);
    freeze_set(&freeze, true);
    freeze_set(&freeze, true);
    for (; freeze.quiet_periods < 100 && !failure.text[0]; loop_step(test_loop(), 0))
        test_expire_timers();
    CHECK_STR(failure.text, "");
    CHECK(!freeze.settled);
    freeze_set(&freeze, false);
    shared->go = true;
    AUTO_CLOSE int folder = proc_open(parent, "", O_PATH);
    RUN_UNTIL(proc_number(folder, "status", "TracerPid", 10) == 0);
    await_progress(1);
}

TEST(a_call_that_outlasts_the_break_is_no_failure_and_goes_on)
{
    as_warden(long_call);
}
