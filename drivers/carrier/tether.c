#include "drivers/carrier/tether_flow.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/random.h"

enum { MAX_NEWCOMERS = 16, LONGEST_QUOTE = 400 };

struct carrier {
    struct list_link link; /* among the newcomers, until the peers have met on it */
    struct tether *tether;
    struct stream *stream;
    struct task first_read;
    unsigned silent_beats;
};

struct tether {
    struct tether_config config;
    bool outer, over;
    struct tether_token token;
    struct digest_text token_digest;
    uint64_t last_carrier;
    struct carrier *live;
    struct list newcomers;
    size_t newcomer_count;
    struct flow flow;
    struct task sending;
    struct timer beat, grace;
};

struct tether_token tether_token_new(void)
{
    struct tether_token token;
    random_fill(token.bytes, sizeof token.bytes);
    return token;
}

struct digest_text tether_token_digest(const struct tether_token *token)
{
    return digest_hex((struct str){token->bytes, sizeof token->bytes});
}

/* Giving up carriers */

static struct carrier *oldest_newcomer(const struct tether *tether)
{
    return LIST_ITEM(tether->newcomers.first, struct carrier, link);
}

static void unlist(struct carrier *carrier)
{
    list_remove(&carrier->tether->newcomers, &carrier->link);
    carrier->tether->newcomer_count--;
}

static void drop(struct carrier *carrier)
{
    struct tether *tether = carrier->tether;
    if (carrier != tether->live) {
        unlist(carrier);
    } else {
        tether->live = NULL;
        if (tether->config.grace_ms)
            timer_start(tether->config.loop, &tether->grace, tether->config.grace_ms);
    }
    task_cancel(tether->config.loop, &carrier->first_read);
    stream_abort(carrier->stream);
    free(carrier);
}

static void drop_all(struct tether *tether)
{
    LIST_EACH(carrier, &tether->newcomers, struct carrier, link)
        drop(carrier);
    if (tether->live)
        drop(tether->live);
}

static void release(struct tether *tether)
{
    tether->over = true;
    drop_all(tether);
    flow_free(&tether->flow);
    task_cancel(tether->config.loop, &tether->sending);
    timer_stop(tether->config.loop, &tether->beat);
    timer_stop(tether->config.loop, &tether->grace);
}

/* This, and so whatever may call it, must be the last use of the tether. */
static void end(struct tether *tether, enum tether_end how)
{
    if (how == TETHER_FINISHED) {
        stream_close(tether->live->stream);
        tether->live->stream = NULL;
    }
    release(tether);
    tether->config.handler->ended(tether->config.owner, how);
}

static void lose(struct carrier *carrier, const char *cause)
{
    struct tether *tether = carrier->tether;
    if (carrier == tether->live && flow_is_complete(&tether->flow)) {
        end(tether, TETHER_FINISHED);
        return;
    }
    bool mattered = tether->outer || carrier == tether->live;
    struct err why;
    err_set(&why, "%s", cause);
    drop(carrier);
    if (mattered)
        tether->config.handler->broken(tether->config.owner, why.text);
}

static void lose_for_input(struct carrier *carrier)
{
    const char *error = stream_error(carrier->stream);
    lose(carrier, error ? error : "the other side closed the connection");
}

/* The live carrier */

static void serve(struct tether *tether)
{
    struct carrier *carrier = tether->live;
    struct str input = {0};
    enum stream_status status;
    while ((status = stream_read_more(carrier->stream, input.len, &input)) == STREAM_OK) {
        size_t before = input.len;
        carrier->silent_beats = 0;
        if (!flow_receive(&tether->flow, &input)) {
            end(tether, TETHER_VIOLATED);
            return;
        }
        stream_consume(carrier->stream, before - input.len);
    }
    flow_send(&tether->flow, carrier->stream);
    if (tether->flow.heard_bye)
        end(tether, TETHER_FINISHED);
    else if (status != STREAM_AGAIN || stream_error(carrier->stream))
        lose_for_input(carrier);
}

static void on_sending(struct task *task)
{
    struct tether *tether = CONTAINER_OF(task, struct tether, sending);
    if (tether->live)
        serve(tether);
}

/* Meeting */

static void greet(struct carrier *carrier)
{
    const struct tether *tether = carrier->tether;
    struct tether_greeting greeting = {TETHER_MAGIC, tether->last_carrier,
                                       flow_received(&tether->flow), tether->token};
    stream_write_secret(carrier->stream, (struct str){(const char *)&greeting, sizeof greeting});
    explicit_bzero(&greeting, sizeof greeting);
}

/* Comparing digests in variable time tells nothing about the token. A carrier that was held up on
 * its way must not displace a later one. */
static bool is_welcome(const struct tether *tether, const struct tether_greeting *greeting)
{
    if (memcmp(greeting->magic, TETHER_MAGIC, sizeof greeting->magic) != 0)
        return false;
    if (tether->outer)
        return greeting->carrier == tether->last_carrier;
    return greeting->carrier > tether->last_carrier &&
           strcmp(tether_token_digest(&greeting->token).text, tether->token_digest.text) == 0;
}

static void promote(struct carrier *carrier)
{
    struct tether *tether = carrier->tether;
    if (tether->live)
        drop(tether->live);
    unlist(carrier);
    tether->live = carrier;
    carrier->silent_beats = 0;
    if (!tether->outer)
        greet(carrier);
    timer_stop(tether->config.loop, &tether->grace);
    task_defer(tether->config.loop, &tether->sending);
    if (tether->config.handler->attached)
        tether->config.handler->attached(tether->config.owner);
}

/* A runtime that cannot start the pod's command may say why on its stdout. */
static void turn_away(struct carrier *carrier, struct str input)
{
    struct str line = str_head(input, size_min(str_find(input, '\n'), LONGEST_QUOTE));
    struct err why = {"what answered is not this sandbox, or not this version of Ultari"};
    if (carrier->tether->outer && !str_has(line, '\0'))
        err_set(&why, "what answered is not this sandbox: %.*s", STR_ARG(line));
    lose(carrier, why.text);
}

static void await_greeting(struct carrier *carrier)
{
    struct tether *tether = carrier->tether;
    struct tether_greeting greeting;
    struct str input;
    enum stream_status status = stream_read_more(carrier->stream, sizeof greeting - 1, &input);
    if (status != STREAM_OK) {
        if (status != STREAM_AGAIN || stream_error(carrier->stream))
            lose_for_input(carrier);
        return;
    }
    memcpy(&greeting, input.ptr, sizeof greeting);
    stream_wipe_input(carrier->stream);
    stream_consume(carrier->stream, sizeof greeting);
    bool welcome = is_welcome(tether, &greeting);
    explicit_bzero(&greeting.token, sizeof greeting.token);
    if (!welcome) {
        turn_away(carrier, input);
    } else if (!flow_resume(&tether->flow, greeting.received)) {
        end(tether, TETHER_VIOLATED);
    } else {
        tether->last_carrier = greeting.carrier;
        promote(carrier);
    }
}

static void on_carrier(void *owner)
{
    struct carrier *carrier = owner;
    if (carrier == carrier->tether->live)
        serve(carrier->tether);
    else
        await_greeting(carrier);
}

static void on_first_read(struct task *task)
{
    on_carrier(CONTAINER_OF(task, struct carrier, first_read));
}

void tether_attach(struct tether *tether, struct stream *stream)
{
    if (tether->over) {
        stream_abort(stream);
        return;
    }
    if (tether->outer)
        drop_all(tether);
    else if (tether->newcomer_count == MAX_NEWCOMERS)
        drop(oldest_newcomer(tether));
    struct carrier *carrier = NEW(struct carrier);
    *carrier =
        (struct carrier){.tether = tether, .stream = stream, .first_read.run = on_first_read};
    list_append(&tether->newcomers, &carrier->link);
    tether->newcomer_count++;
    stream_on_ready(stream, on_carrier, carrier);
    task_defer(tether->config.loop, &carrier->first_read);
    if (tether->outer) {
        tether->last_carrier++;
        greet(carrier);
    }
}

/* Time */

/* Silence is counted in our own beats, so time in which we did not run counts as one. */
static void on_beat(struct timer *timer)
{
    struct tether *tether = CONTAINER_OF(timer, struct tether, beat);
    timer_start(tether->config.loop, timer, tether->config.beat_ms);
    LIST_EACH(carrier, &tether->newcomers, struct carrier, link)
        carrier->silent_beats++;
    tether->flow.beat_due = true;
    task_defer(tether->config.loop, &tether->sending);

    struct carrier *oldest = oldest_newcomer(tether);
    if (tether->live && ++tether->live->silent_beats > TETHER_SILENT_BEATS)
        lose(tether->live, "the connection fell silent");
    else if (oldest && oldest->silent_beats > TETHER_GREETING_BEATS)
        lose(oldest, "no answer came");
}

static void on_grace_over(struct timer *timer)
{
    end(CONTAINER_OF(timer, struct tether, grace), TETHER_EXPIRED);
}

struct tether *tether_open(const struct tether_config *config, struct err *err)
{
    struct tether *tether = NEW(struct tether);
    *tether = (struct tether){.config = *config,
                              .outer = config->token != NULL,
                              .flow = {.loop = config->loop, .changed = &tether->sending},
                              .sending.run = on_sending,
                              .beat.fire = on_beat,
                              .grace.fire = on_grace_over};
    if (config->token)
        tether->token = *config->token;
    if (!config->beat_ms)
        tether->config.beat_ms = TETHER_BEAT_MS;
    char *digest = tether->token_digest.text;
    if (!flow_open(&tether->flow, config->local, err) ||
        !(tether->outer ||
          str_to_cstr(str_from(config->token_digest), digest, sizeof tether->token_digest) ||
          fail(err, "the digest of the sandbox's token is malformed"))) {
        tether_free(tether);
        return NULL;
    }
    uint64_t beat_ms = tether->config.beat_ms, lag = clock_monotonic_ms() - config->loop->now;
    timer_start(config->loop, &tether->beat, beat_ms);
    if (config->grace_ms)
        timer_start(config->loop, &tether->grace,
                    lag + config->first_extra_ms +
                        size_max(config->grace_ms, TETHER_GREETING_BEATS * beat_ms));
    return tether;
}

void tether_free(struct tether *tether)
{
    if (!tether)
        return;
    release(tether);
    explicit_bzero(&tether->token, sizeof tether->token);
    free(tether);
}
