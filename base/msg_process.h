/* Messages about jobs. A job is one command run in the fence. The same messages travel between
 * client and supervisor, supervisor and warden, and warden and the job's monitor.
 *
 * A client sends one SPAWN, then any number of CONTROLs. It gets REPORTs, the last of which is
 * EXITED or FAILED, and REMARKs at any time, until the supervisor closes the channel. `job` is the
 * supervisor's number for it; clients leave it 0. */
#pragma once

#include "base/channel.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <termios.h>

enum {
    MSG_PROCESS_SPAWN = MSG_FAMILY_PROCESS,
    MSG_PROCESS_CONTROL,
    MSG_PROCESS_REPORT,
    MSG_PROCESS_REMARK,
    MSG_PROCESS_END, /* base/msg_access.h goes on from here */
};

/* Where a driver puts the warden's channel to the supervisor. */
enum { WARDEN_CHANNEL_FD = 3 };
/* With this argument, the warden reads nothing from its channel until a byte on the gate, a pipe,
 * has said that the fence is whole. */
#define WARDEN_GATED "--gated"
enum { WARDEN_GATE_FD = 4 };

/* Exit codes for a command that never ran; the last two are the shell's. */
enum { JOB_CODE_FAILURE = 1, JOB_CODE_CANNOT_RUN = 126, JOB_CODE_NOT_FOUND = 127 };

enum { STDIO_COUNT = 3 };

enum stdio_kind {
    STDIO_CLOSED,
    STDIO_NULL,     /* the fence's own /dev/null */
    STDIO_TERMINAL, /* the job's pty */
    STDIO_GIVEN,    /* `fd` */
    STDIO_PIPE,     /* a pipe whose other end comes back in the report; for all three or none */
    STDIO_KINDS
};

enum spawn_way {
    SPAWN_PROGRAM,     /* argv names a program */
    SPAWN_SHELL,       /* or one of the shell's own commands */
    SPAWN_LOGIN_SHELL, /* and the home folder's login profile runs first, if there is one */
    SPAWN_HELPER,      /* argv is for Ultari's own executable */
    SPAWN_WAYS
};

struct msg_spawn {
    uint32_t job;
    const char *const *argv; /* empty for a shell */
    const char *const *env;  /* KEY=VALUE */
    const char *directory;
    enum spawn_way way;
    bool joins; /* it may signal the processes of other jobs */
    bool alone; /* what it leaves running is killed when it ends */
    uint32_t umask;
    struct rlimit limits[RLIM_NLIMITS]; /* lowered to what the warden may grant */
    struct {
        enum stdio_kind kind;
        int fd; /* -1 unless STDIO_GIVEN */
    } stdio[STDIO_COUNT];
    /* For the pty, which exists if any of stdio is STDIO_TERMINAL. */
    bool foreground;
    struct termios modes;
    struct winsize size;
};

void msg_spawn_layout(struct wire *w, void *message);
void msg_spawn_close(struct msg_spawn *spawn);
/* Gives it this process's umask and limits. */
void msg_spawn_inherit(struct msg_spawn *spawn);
/* Puts all its streams on a pty with the usual modes and size, for a caller that has none. */
void msg_spawn_on_pty(struct msg_spawn *spawn);

enum job_action {
    JOB_SIGNAL,       /* the command's own process, as kill(1) would */
    JOB_SIGNAL_GROUP, /* the foreground process group, as a terminal would */
    JOB_FOREGROUND,   /* give the command its pty; while in the background, using it stops it */
    JOB_BACKGROUND,
    JOB_RESIZE,
    JOB_ABANDON, /* kill the command and all its descendants */
    JOB_ACTIONS
};

struct msg_control {
    uint32_t job;
    enum job_action action;
    int signal;
    struct winsize size;
};

void msg_control_layout(struct wire *w, void *message);

enum job_state { JOB_STARTED, JOB_STOPPED, JOB_EXITED, JOB_FAILED, JOB_STATES };

struct msg_report {
    uint32_t job;
    enum job_state state;
    uint32_t pid;     /* STARTED: as the fence numbers it */
    int pty;          /* STARTED: the master, or -1; the receiver owns it in every state */
    int signal;       /* STOPPED; EXITED, or 0 if no signal ended it */
    uint8_t code;     /* EXITED, FAILED: as a shell would give it */
    bool idle;        /* EXITED: see warden/idle.h */
    const char *text; /* STARTED: the program; FAILED: cause and remedy */
    bool piped;       /* STARTED with STDIO_PIPE; the receiver then owns `pipes` */
    int pipes[STDIO_COUNT];
};

void msg_report_layout(struct wire *w, void *message);
void msg_report_close(struct msg_report *report);
/* The report of a job that `signal` ended, or of one that could not run. */
struct msg_report msg_report_killed(int signal);
struct msg_report msg_report_failed(uint8_t code, const char *text);
bool msg_report_is_final(const struct msg_report *report);

/* One line for the client's stderr. */
struct msg_remark {
    const char *text;
};

void msg_remark_layout(struct wire *w, void *message);
