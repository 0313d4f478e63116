#include "cli/listing.h"
#include "cli/term/state.h"

enum {
    TIMEOUT_MS = 5000,
    FETCH_GAP_MS = 50,
    FETCH_SHARE = 10, /* in a flood, fetching takes at most a tenth of the gateway's time */
    FIRST_RETRY_MS = 25,
    LAST_RETRY_MS = 1600,
};

size_t records_place(struct records records, const struct term_id *id)
{
    size_t place = 0;
    while (place < records.count && !member_is(records.items[place], "id", id->text))
        place++;
    return place;
}

yyjson_val *records_find(struct records records, const struct term_id *id)
{
    size_t place = records_place(records, id);
    return place < records.count ? records.items[place] : NULL;
}

yyjson_val *feed_sandbox(const struct term *term)
{
    return records_find(term->feed.sandboxes, &term->sandbox);
}

size_t feed_pending(const struct term *term, yyjson_val *sandbox)
{
    const char *name = json_get_text(sandbox, "name");
    size_t count = 0;
    for (size_t i = 0; i < term->feed.pending.count; i++)
        count += member_is(term->feed.pending.items[i], "sandbox", name);
    return count;
}

static void gather_chunks(struct term *term)
{
    struct feed *feed = &term->feed;
    const char *name = json_get_text(feed_sandbox(term), "name");
    feed->chunks = (struct records){0};
    for (size_t i = 0; i < feed->pending.count; i++)
        if (member_is(feed->pending.items[i], "sandbox", name))
            *ARENA_PUSH(&feed->arena, feed->chunks.items, feed->chunks.count) =
                feed->pending.items[i];
    review_follow(term);
}

static void choose(struct term *term, yyjson_val *sandbox, bool by_key)
{
    bool lost = !by_key && (term->review.lost || *term->review.chosen.text);
    term->review = (struct review){.lost = lost};
    term->sandbox = term_id_of(sandbox, "id");
    term->feed.details = NULL;
    term->policy_scroll = 0;
    log_close(term);
}

void feed_move(struct term *term, ptrdiff_t steps)
{
    struct records all = term->feed.sandboxes;
    if (!all.count)
        return;
    size_t from = records_place(all, &term->sandbox), to = step_within(from, steps, all.count - 1);
    if (to == from)
        return;
    choose(term, all.items[to], true);
    gather_chunks(term);
    log_open(term);
    feed_refresh(term);
}

/* Fetching */

static bool is_worth_showing(const struct term *term, yyjson_val *sandbox)
{
    return !listing_is_past_run(sandbox) || member_is(sandbox, "id", term->sandbox.text) ||
           feed_pending(term, sandbox);
}

/* For the cursor. An approval helps a run that has ended no more, however much it left pending. */
static bool comes_before(const struct term *term, yyjson_val *a, yyjson_val *b)
{
    if (listing_is_past_run(a) != listing_is_past_run(b))
        return listing_is_past_run(b);
    return feed_pending(term, a) > feed_pending(term, b);
}

static void take_lists(struct term *term, yyjson_val *sandboxes, yyjson_val *chunks)
{
    struct feed *feed = &term->feed;
    feed->sandboxes = feed->pending = (struct records){0};
    feed->details = NULL;
    yyjson_arr_iter all = yyjson_arr_iter_with(chunks);
    for (yyjson_val *each; (each = yyjson_arr_iter_next(&all));)
        *ARENA_PUSH(&feed->arena, feed->pending.items, feed->pending.count) = each;
    all = yyjson_arr_iter_with(sandboxes);
    for (yyjson_val *each; (each = yyjson_arr_iter_next(&all));)
        if (is_worth_showing(term, each))
            *ARENA_PUSH(&feed->arena, feed->sandboxes.items, feed->sandboxes.count) = each;

    if (!feed_sandbox(term)) {
        yyjson_val *best = NULL;
        for (size_t i = feed->sandboxes.count; i--;)
            if (!best || !comes_before(term, best, feed->sandboxes.items[i]))
                best = feed->sandboxes.items[i];
        if (term->prompt.question != ASK_NAME)
            prompt_close(term);
        choose(term, best, false);
    }
    gather_chunks(term);
    log_open(term);
}

static bool fetch(struct term *term, struct err *err)
{
    struct feed *feed = &term->feed;
    AUTO_ARENA struct arena arena = {0};
    AUTO_API struct api api = {.arena = &arena, .never_start = true, .timeout_ms = TIMEOUT_MS};
    if (!listing_fetch_all(&api, "/v1/sandboxes?all=true", "sandboxes", err))
        return false;
    yyjson_val *sandboxes = yyjson_obj_get(api.reply, "sandboxes");
    if (!listing_fetch_all(&api, "/v1/proposals?status=pending", "chunks", err))
        return false;
    arena_free(&feed->arena);
    take_lists(term, json_copy(&feed->arena, sandboxes),
               json_copy(&feed->arena, yyjson_obj_get(api.reply, "chunks")));
    const char *name = json_get_text(feed_sandbox(term), "name");
    if (!*name)
        return true;
    if (!api_call(&api, "GET", api_path(&api, "/v1/sandboxes/%s", name), API_NO_BODY, err))
        return api.status == 404; /* the news of that is on its way */
    feed->details = json_copy(&feed->arena, api.reply);
    return true;
}

/* The connection */

static void hang_up(struct term *term)
{
    struct feed *feed = &term->feed;
    feed->online = false;
    timer_stop(&term->loop, &feed->fetch);
    timer_stop(&term->loop, &feed->retry);
    for (size_t i = 0; i < ARRAY_LEN(feed->streams); i++) {
        loop_unwatch(&term->loop, &feed->streams[i].watch);
        api_close(&feed->streams[i].api);
    }
}

/* Starting one unasked would undo `gateway stop`. */
static void on_retry(struct timer *timer)
{
    struct err ignored;
    (void)!feed_connect(CONTAINER_OF(timer, struct term, feed.retry), false, &ignored);
}

static void go_offline(struct term *term)
{
    struct feed *feed = &term->feed;
    hang_up(term);
    feed->retry_ms = size_min(size_max(2 * feed->retry_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
    feed->retry.fire = on_retry;
    timer_start(&term->loop, &feed->retry, feed->retry_ms);
    term_redraw(term);
}

static void on_fetch(struct timer *timer)
{
    struct term *term = CONTAINER_OF(timer, struct term, feed.fetch);
    uint64_t began = clock_monotonic_ms();
    struct err ignored;
    if (!fetch(term, &ignored)) {
        go_offline(term);
        return;
    }
    uint64_t spent = clock_monotonic_ms() - began;
    term->feed.next_fetch =
        began + size_min(size_max(FETCH_GAP_MS, spent * FETCH_SHARE), LAST_RETRY_MS);
    term_redraw(term);
}

void feed_refresh(struct term *term)
{
    struct feed *feed = &term->feed;
    uint64_t now = term->loop.now;
    feed->fetch.fire = on_fetch;
    if (feed->online)
        timer_start(&term->loop, &feed->fetch, size_max(feed->next_fetch, now) - now);
}

static void on_news(struct watch *watch, uint32_t events)
{
    (void)events;
    struct feed_stream *stream = CONTAINER_OF(watch, struct feed_stream, watch);
    if (api_skip_lines(&stream->api))
        feed_refresh(stream->term);
    else
        go_offline(stream->term);
}

static bool subscribe(struct term *term, bool start_gateway, struct err *err)
{
    static const char *const paths[] = {"/v1/changes", "/v1/proposals?watch=true"};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        AUTO_ARENA struct arena arena = {0};
        struct feed_stream *stream = &term->feed.streams[i];
        *stream = (struct feed_stream){
            .term = term,
            .api = {.arena = &arena, .never_start = !start_gateway, .timeout_ms = TIMEOUT_MS},
            .watch.ready = on_news};
        bool subscribed = api_call(&stream->api, "GET", paths[i], API_NO_BODY, err);
        stream->api.arena = NULL;
        if (!subscribed)
            return false;
        if (!loop_watch(&term->loop, &stream->watch, api_socket(&stream->api), EPOLLIN))
            return fail_errno(err, "cannot watch the gateway");
    }
    return true;
}

bool feed_connect(struct term *term, bool start_gateway, struct err *err)
{
    hang_up(term);
    if (!subscribe(term, start_gateway, err) || !fetch(term, err)) {
        go_offline(term);
        return false;
    }
    term->feed.online = true;
    term->feed.retry_ms = 0;
    term_redraw(term);
    return true;
}

void feed_close(struct term *term)
{
    hang_up(term);
    arena_free(&term->feed.arena);
}
