/* Holds the main command's pty or pipes and serves its viewers (base/msg_access.h). Output is
 * always read at once, so no viewer can stall the command: one that falls behind the history skips
 * ahead if it is a screen, and otherwise gets what it missed in a file. The viewer that has been
 * attached longest owns the input. */
#pragma once

#include "supervisor/discard.h"
#include "supervisor/history.h"

struct console_output {
    struct watch watch;
    struct console *console;
};

/* Ready once the first four are set. */
struct console {
    struct loop *loop;
    struct discard *discard;
    const int *folder; /* for backlog files; may be NULL */
    /* The input's owner asks for a signal or a new size. */
    void (*control)(struct console *console, struct msg_control message);

    bool running, tty;
    int input;
    struct watch room;
    struct buf typed;
    struct console_output outputs[2];
    struct history history;
    struct list viewers;
};

/* Both add a viewer. The first takes over a client whose ATTACH is in `w`, unless that is
 * malformed; the second takes a socket on which it has yet to come. */
MUST_USE bool console_attach(struct console *console, struct channel *client, struct wire *w);
MUST_USE bool console_adopt(struct console *console, int fd, struct err *err);

/* The command has started: takes the descriptors out of its report. */
void console_start(struct console *console, struct msg_report *started);
void console_remark(struct console *console, const char *text);
/* Sends every viewer the rest of the output and the final report. */
void console_finish(struct console *console, const struct msg_report *report);
/* Lets the viewers go. */
void console_dismiss(struct console *console);
