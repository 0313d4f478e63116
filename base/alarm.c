#include "base/alarm.h"

#include "base/file.h"

#include <sys/timerfd.h>
#include <unistd.h>

static void on_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct alarm *alarm = CONTAINER_OF(watch, struct alarm, watch);
    uint64_t count;
    if (read(watch->fd, &count, sizeof count) == sizeof count)
        alarm->ring(alarm);
}

bool alarm_set(struct loop *loop, struct alarm *alarm, uint64_t seconds, struct err *err)
{
    if (!seconds) {
        loop_close(loop, &alarm->watch);
        return true;
    }
    if (!alarm->watch.active) {
        AUTO_CLOSE int fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
        alarm->watch.ready = on_ready;
        if (fd < 0 || !loop_watch(loop, &alarm->watch, fd, EPOLLIN))
            return fail_errno(err, "cannot make a timer");
        (void)fd_take(&fd);
    }
    const struct itimerspec due = {.it_value.tv_sec = (time_t)seconds};
    return timerfd_settime(alarm->watch.fd, TFD_TIMER_ABSTIME, &due, NULL) == 0 ||
           fail_errno(err, "cannot set a timer");
}
