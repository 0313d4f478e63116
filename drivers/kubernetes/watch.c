#include "drivers/kubernetes/watch.h"

#include "base/map.h"
#include "drivers/kubernetes/api_parts.h"

/* The server ends each watch after this time, so a longer silence means a dead connection. */
#define WATCH_SECONDS "240"
enum { SILENCE_MS = 270000, HEALTHY_MS = 10000, NO_REPEATS = 1 };

struct known {
    unsigned listing; /* the last that had it */
    char name[];
};

struct kube_watch {
    struct kube_api *api;
    enum kube_kind kind;
    const struct kube_watch_handler *handler;
    void *owner;
    char *selector;
    bool by_name;
    struct map known;
    unsigned listing, failures;
    struct buf version; /* to watch from; empty while there is listing to do */
    struct buf page;    /* the token of the listing's next page */
    struct kube_call *call;
    struct timer next;
    uint64_t began;

    /* Events are handled in a task, where the call that brought them can be cancelled. */
    struct buf events;
    size_t scanned; /* of `events`, which holds no line's end */
    struct task delivery;
    bool ever_watched, busy, stopped;
};

static void set_text(struct buf *buf, const char *text)
{
    buf_clear(buf);
    buf_add(buf, str_from(text));
}

static void hang_up(struct kube_watch *watch)
{
    kube_cancel(watch->call);
    watch->call = NULL;
    task_cancel(kube_loop(watch->api), &watch->delivery);
    timer_stop(kube_loop(watch->api), &watch->next);
}

void kube_watch_stop(struct kube_watch *watch)
{
    if (!watch)
        return;
    hang_up(watch);
    watch->stopped = true;
    if (watch->busy)
        return;
    MAP_EACH(entry, &watch->known)
        free(entry->value);
    map_free(&watch->known);
    buf_free(&watch->version);
    buf_free(&watch->page);
    buf_free(&watch->events);
    free(watch->selector);
    free(watch);
}

/* Ends a callback from the loop, in which the owner may have stopped the watch. */
static void leave(struct kube_watch *watch)
{
    watch->busy = false;
    if (watch->stopped)
        kube_watch_stop(watch);
}

static void resume_later(struct kube_watch *watch, unsigned least_ms)
{
    struct loop *loop = kube_loop(watch->api);
    if (loop->now - watch->began >= HEALTHY_MS)
        watch->failures = 0;
    hang_up(watch);
    timer_start(loop, &watch->next, least_ms + kube_pause_ms(watch->failures++));
}

static void on_failure(struct kube_watch *watch, const struct kube_answer *answer)
{
    /* Once it has worked, whatever is wrong may be put right. */
    bool final = !answer->passing && !watch->ever_watched && answer->status != 410;
    if (answer->status == 410 || answer->status == 504)
        buf_clear(&watch->version);
    buf_clear(&watch->page);
    if (!final)
        resume_later(watch, answer->retry_after_ms);
    if (answer->status != 410)
        watch->handler->failed(watch->owner, answer->error, final);
}

/* ---- What is known ---- */

static void remember(struct kube_watch *watch, struct str name)
{
    struct known *known = map_get(&watch->known, name);
    if (!known) {
        known = mem_alloc(1, sizeof *known + name.len + 1);
        memcpy(known->name, name.ptr, name.len);
        map_put(&watch->known, str_from(known->name), known);
    }
    known->listing = watch->listing;
}

static void tell(struct kube_watch *watch, yyjson_val *object, bool gone)
{
    struct str name = str_from(kube_metadata(object, "name"));
    if (gone)
        free(map_remove(&watch->known, name));
    else
        remember(watch, name);
    if (!watch->stopped)
        watch->handler->changed(watch->owner, object, gone);
}

static void tell_of_unlisted(struct kube_watch *watch)
{
    AUTO_ARENA struct arena arena = {0};
    yyjson_val **missing = NULL;
    size_t count = 0;
    MAP_EACH(entry, &watch->known) {
        const struct known *known = entry->value;
        if (known->listing == watch->listing)
            continue;
        struct json object = json_object(&arena);
        json_add_text(json_add_object(object, "metadata"), "name", known->name);
        *ARENA_PUSH(&arena, missing, count) = json_freeze(object);
    }
    for (size_t i = 0; i < count; i++)
        tell(watch, missing[i], true);
}

/* ---- Listing ---- */

static void take_page(struct kube_watch *watch, yyjson_val *list)
{
    yyjson_arr_iter each = yyjson_arr_iter_with(yyjson_obj_get(list, "items"));
    for (yyjson_val *object; (object = yyjson_arr_iter_next(&each));)
        tell(watch, object, false);
    set_text(&watch->page, kube_metadata(list, "continue"));
    if (!watch->page.len) {
        set_text(&watch->version, kube_metadata(list, "resourceVersion"));
        tell_of_unlisted(watch);
    }
    timer_start(kube_loop(watch->api), &watch->next, 0);
}

static void on_listed(void *owner, const struct kube_answer *answer)
{
    struct kube_watch *watch = owner;
    watch->call = NULL;
    watch->busy = true;
    if (answer->error)
        on_failure(watch, answer);
    else if (!kube_metadata(answer->body, "resourceVersion")[0])
        on_failure(watch, &(struct kube_answer){.error = "the cluster's list has no version; check "
                                                         "the kubeconfig's 'server'"});
    else
        take_page(watch, answer->body);
    leave(watch);
}

/* ---- Watching ---- */

/* False if the watch cannot go on from its version, as after "410 Gone". */
static bool take_event(struct kube_watch *watch, struct str line)
{
    AUTO_ARENA struct arena arena = {0};
    yyjson_val *event;
    if (!json_parse(&arena, line, &event, &(struct err){""}))
        return false;
    yyjson_val *object = yyjson_obj_get(event, "object");
    enum { ADDED, MODIFIED, DELETED, BOOKMARK };
    int type =
        str_choice("ADDED|MODIFIED|DELETED|BOOKMARK", str_from(json_get_text(event, "type")));
    if (type < 0)
        return false;
    set_text(&watch->version, kube_metadata(object, "resourceVersion"));
    watch->failures = 0;
    if (type != BOOKMARK)
        tell(watch, object, type == DELETED);
    return true;
}

static void take_events(struct kube_watch *watch)
{
    struct str rest = buf_str(&watch->events), line, after;
    bool sound = true;
    if (str_has(str_skip(rest, watch->scanned), '\n'))
        for (; sound && str_cut(rest, '\n', &line, &after); rest = after)
            sound = !str_trim(line).len || take_event(watch, line);
    buf_consume(&watch->events, watch->events.len - rest.len);
    watch->scanned = watch->events.len;
    if (sound)
        return;
    buf_clear(&watch->version);
    resume_later(watch, 0);
}

static void deliver(struct task *task)
{
    struct kube_watch *watch = CONTAINER_OF(task, struct kube_watch, delivery);
    watch->busy = true;
    take_events(watch);
    leave(watch);
}

static bool on_piece(void *owner, struct str piece, struct err *err)
{
    struct kube_watch *watch = owner;
    watch->ever_watched = true;
    buf_add(&watch->events, piece);
    task_defer(kube_loop(watch->api), &watch->delivery);
    return watch->events.len <= KUBE_ANSWER_MAX ||
           fail(err, "an event is larger than %d MiB; check the kubeconfig's 'server'",
                KUBE_ANSWER_MAX >> 20);
}

static void on_watch_ended(void *owner, const struct kube_answer *answer)
{
    struct kube_watch *watch = owner;
    watch->call = NULL;
    watch->busy = true;
    watch->ever_watched |= !answer->error;
    take_events(watch);
    if (answer->error && !watch->stopped)
        on_failure(watch, answer);
    else
        resume_later(watch, 0);
    leave(watch);
}

static void start_watching(struct kube_watch *watch, struct buf *query)
{
    kube_query_add(query, "watch", "true");
    kube_query_add(query, "resourceVersion", buf_cstr(&watch->version));
    kube_query_add(query, "allowWatchBookmarks", "true");
    kube_query_add(query, "timeoutSeconds", WATCH_SECONDS);
    watch->events.len = watch->scanned = 0;
    struct arena *arena;
    struct kube_exchange *exchange;
    watch->call = kube_call_new(watch->api, &arena, &exchange);
    *exchange = (struct kube_exchange){
        .request = {KUBE_LIST, watch->kind, .query = arena_cstr(arena, buf_str(query)),
                    .patience_ms = NO_REPEATS},
        .take = on_piece,
        .pause_ms = SILENCE_MS,
        .done = on_watch_ended,
        .owner = watch,
    };
}

static void proceed(struct timer *timer)
{
    struct kube_watch *watch = CONTAINER_OF(timer, struct kube_watch, next);
    AUTO_BUF struct buf query = {0};
    kube_query_add(&query, watch->by_name ? "fieldSelector" : "labelSelector", watch->selector);
    watch->began = kube_loop(watch->api)->now;
    if (watch->version.len) {
        start_watching(watch, &query);
        return;
    }
    watch->listing += !watch->page.len;
    kube_query_add_page(&query, buf_cstr(&watch->page));
    const struct kube_request request = {KUBE_LIST, watch->kind, .query = buf_cstr(&query),
                                         .patience_ms = NO_REPEATS};
    watch->call = kube_start(watch->api, &request, on_listed, watch);
}

struct kube_watch *kube_watch_start(struct kube_api *api, enum kube_kind kind, const char *name,
                                    const char *selector, const struct kube_watch_handler *handler,
                                    void *owner)
{
    struct kube_watch *watch = NEW(struct kube_watch);
    watch->api = api;
    watch->kind = kind;
    watch->handler = handler;
    watch->owner = owner;
    struct buf chosen = {0};
    buf_printf(&chosen, "%s%s", name ? "metadata.name=" : "", name ? name : selector);
    watch->selector = buf_cstr(&chosen);
    watch->by_name = name != NULL;
    if (name)
        remember(watch, str_from(name));
    watch->next.fire = proceed;
    watch->delivery.run = deliver;
    timer_start(kube_loop(api), &watch->next, 0);
    return watch;
}
