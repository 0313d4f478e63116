/* Joins the user's terminal to a command's pty. The terminal itself never enters the fence.
 *
 * Output always flows. Input flows only while the terminal is claimed: it is then raw, and the pty
 * does the editing and the signals. A command with both stdin and stdout on the terminal claims it
 * whenever we are in the foreground. Any other may share it with a pager, and claims it only when
 * it turns out to need it. SIGTTIN and SIGTTOU must be blocked. */
#pragma once

#include "base/msg_process.h"
#include "cli/access/pump.h"

struct terminal {
    struct loop *loop;
    /* A line has been typed for the command while it had no claim; call terminal_claim. */
    void (*wanted)(struct terminal *terminal);
    /* Passes on a new size for a pty that is on another machine, with only a stand-in here. */
    void (*resized)(struct terminal *terminal, struct winsize size);

    bool claimed;
    bool needed;      /* claim it whenever we are in the foreground */
    bool interrupted; /* the last keys passed on included Ctrl-C; the rest is private */
    bool is_stdin, is_stdout;
    int tty, pty;
    struct termios first, saved, raw;
    struct pump output;
    struct watch keys, room;
    struct timer grace;
    struct buf typed;
};

/* Set the first three fields, then call this: it marks the streams that are on the terminal and
 * describes the pty to make. With no terminal, or if not `allowed`, the rest does nothing. */
void terminal_open(struct terminal *terminal, bool allowed, struct msg_spawn *spawn);
/* Takes the pty's master. Then call terminal_resume. */
void terminal_connect(struct terminal *terminal, int pty);
bool terminal_connected(const struct terminal *terminal);

/* Like report(), on a terminal that may be raw and so does not return the carriage by itself. */
void terminal_report(bool raw, const char *text);

/* Is it our controlling terminal, and so a shell's to suspend and resume us on? */
bool terminal_controls_us(const struct terminal *terminal);
bool terminal_in_foreground(const struct terminal *terminal);

/* Starts or restarts the relay, and claims the terminal if it is needed and may be had. */
MUST_USE bool terminal_resume(struct terminal *terminal, struct err *err);
void terminal_claim(struct terminal *terminal);
void terminal_resize(struct terminal *terminal);
/* Shows the output so far (see pump_finish), and restores the terminal's modes. */
void terminal_pause(struct terminal *terminal, bool patient);
/* Pauses for good and closes the pty, which the command sees as a hang-up. */
void terminal_hang_up(struct terminal *terminal, bool patient);
