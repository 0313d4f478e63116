#include "warden/watchdog.h"

#include <signal.h>
#include <sys/time.h>

static void interrupt(int signal)
{
    (void)signal;
}

bool watchdog_init(void)
{
    return sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL) == 0;
}

bool watchdog_arm(void)
{
    const struct timeval patience = {.tv_usec = 50000};
    return setitimer(ITIMER_REAL, &(struct itimerval){patience, patience}, NULL) == 0;
}

void watchdog_disarm(const bool *armed)
{
    if (*armed)
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
