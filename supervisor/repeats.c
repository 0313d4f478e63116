#include "supervisor/repeats.h"

#include "base/logcall.h"

enum { MOST_BYTES = 256 << 10 };

struct repeat_kind {
    uint64_t seen;
    struct event *first_unshown;
    struct repeat_kind *next_counted;
};

void repeats_flush(struct repeats *repeats)
{
    for (struct repeat_kind *kind = repeats->counted; kind; kind = kind->next_counted) {
        kind->first_unshown->repeats = kind->seen - REPEATS_SHOWN;
        event_emit(repeats->next, kind->first_unshown);
    }
    timer_stop(repeats->loop, &repeats->period);
    map_free(&repeats->kinds);
    arena_free(&repeats->arena);
    repeats->counted = NULL;
    repeats->size = 0;
}

static void on_period(struct timer *timer)
{
    repeats_flush(CONTAINER_OF(timer, struct repeats, period));
}

static struct repeat_kind *find_kind(struct repeats *repeats, const struct event *event)
{
    struct event anonymous = *event;
    anonymous.pid = 0;
    AUTO_BUF struct buf key = {0};
    event_format(&anonymous, &key);
    logcall_write(&key, event);
    buf_add(&key, event->binary);

    struct repeat_kind *kind = map_get(&repeats->kinds, buf_str(&key));
    if (kind)
        return kind;
    if (repeats->size > MOST_BYTES)
        repeats_flush(repeats);
    if (!repeats->size)
        timer_start(repeats->loop, &repeats->period, REPEATS_PERIOD_MS);
    repeats->size += key.len;
    kind = ARENA_NEW(&repeats->arena, struct repeat_kind);
    map_put(&repeats->kinds, arena_str(&repeats->arena, buf_str(&key)), kind);
    return kind;
}

static void emit(struct event_sink *sink, const struct event *event)
{
    struct repeats *repeats = CONTAINER_OF(sink, struct repeats, sink);
    struct repeat_kind *kind = find_kind(repeats, event);
    if (++kind->seen <= REPEATS_SHOWN) {
        event_emit(repeats->next, event);
    } else if (!kind->first_unshown) {
        kind->first_unshown = event_copy(&repeats->arena, event);
        kind->next_counted = repeats->counted;
        repeats->counted = kind;
        repeats->size += event->path.len + event->reason.len;
    }
}

void repeats_init(struct repeats *repeats, struct loop *loop, struct event_sink *next)
{
    *repeats =
        (struct repeats){.sink.emit = emit, .next = next, .loop = loop, .period.fire = on_period};
}
