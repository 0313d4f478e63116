/* The warden handles sockets whose flags the workload can change under it, so a call meant not to
 * block (a connect, a lingering close) might. Within a WATCHDOG_SCOPE, SIGALRM soon interrupts any
 * such call. Scopes do not nest. */
#pragma once

#include "base/compiler.h"

/* Installs the handler; sets errno on failure. */
MUST_USE bool watchdog_init(void);

bool watchdog_arm(void);
void watchdog_disarm(const bool *armed);

#define WATCHDOG_SCOPE \
    CLEANUP(watchdog_disarm) __attribute__((unused)) const bool watchdog_armed = watchdog_arm()
