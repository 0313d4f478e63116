/* A job's monitor: the process between the warden and the command. It leads the job's session and
 * owns its pty. The kernel ignores Ctrl-Z for a process group with no parent in its session, so
 * the command cannot lead the session itself. It also adopts the command's orphans, which lets it
 * kill them all, and keeps the warden free to serve while the command is being started. */
#pragma once

#include "base/msg_process.h"
#include "warden/capture.h"
#include "warden/setup.h"

/* What every job is put under. */
struct confinement {
    struct setup *setup;
    struct capture *capture;
};

/* Call it in a fresh fork of the warden. Sends REPORTs on the socket `warden` and obeys CONTROLs
 * from it, until the command ends; exits once all that the command started has ended too. */
_Noreturn void monitor_main(int warden, struct msg_spawn *spawn, struct confinement confinement);
