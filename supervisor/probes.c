#include "supervisor/state.h"

#include "base/msg_access.h"
#include "net/socket.h"
#include "proxy/decision.h"
#include "proxy/judge.h"

/* ---- Surveys ---- */

struct survey {
    struct list_link link;
    struct probes *probes;
    struct channel *client;
    uint64_t ticket;
};

static void drop_survey(void *owner)
{
    struct survey *survey = owner;
    list_remove(&survey->probes->surveys, &survey->link);
    channel_free(survey->client);
    free(survey);
}

static bool expect_nothing(void *owner, uint16_t type, struct wire *w)
{
    (void)owner;
    (void)type;
    (void)w;
    return false;
}

/* Where each key may go, and nothing that is secret. */
static void send_keys(struct channel *client, const struct keyring *keyring)
{
    AUTO_ARENA struct arena arena = {0};
    struct keyring shown = {0};
    struct keyring_provider *providers = NULL;
    struct keyring_key *keys = NULL;
    FOR_EACH(provider, keyring->providers)
        ARENA_PUSH(&arena, providers, shown.providers.count)->name = provider->name;
    FOR_EACH(key, keyring->keys) {
        struct keyring_key *copy = ARENA_PUSH(&arena, keys, shown.keys.count);
        *copy = *key;
        copy->value = key->value.len ? STR("stand-in-for-a-value") : STR("");
    }
    shown.providers.items = providers;
    shown.keys.items = keys;
    AUTO_BUF struct buf encoded = {0};
    keyring_layout(&(struct wire){.out = &encoded}, &shown);
    channel_send(client, MSG_PROBE_KEYS, msg_piece_layout,
                 &(struct msg_piece){.bytes = buf_str(&encoded)});
}

static bool is_ready(const struct supervisor *s)
{
    return s->network.warden && s->network.proxy && s->keys.keyring;
}

static bool take_survey(struct control_taker *taker, struct channel *client, struct wire *w)
{
    static const struct channel_handler handler = {expect_nothing, drop_survey};
    struct supervisor *s = CONTAINER_OF(taker, struct supervisor, probes.surveyors);
    struct msg_resolve question = {0};
    if (!is_ready(s) || !wire_decode(w, msg_resolve_layout, &question))
        return false;
    question.ticket = PROBES_TICKET | ++s->probes.last_ticket;
    struct survey *survey = NEW(struct survey);
    *survey = (struct survey){.probes = &s->probes, .client = client, .ticket = question.ticket};
    list_append(&s->probes.surveys, &survey->link);
    channel_hand_over(client, &handler, survey);
    send_keys(client, s->keys.keyring);
    channel_send(s->network.warden, MSG_SETUP_RESOLVE, msg_resolve_layout, &question);
    return true;
}

bool probes_resolved(struct probes *probes, const struct msg_resolved *answer)
{
    LIST_EACH(survey, &probes->surveys, struct survey, link)
        if (survey->ticket == answer->ticket)
            channel_send(survey->client, MSG_SETUP_RESOLVED, msg_resolved_layout, answer);
    return true;
}

/* ---- Connections ---- */

struct probe {
    struct witness witness;
    struct arena arena;
    struct channel *client;
    unsigned holders; /* the client, and the proxy */
    struct msg_probe_outcome outcome;
};

static void release(struct probe *probe)
{
    if (--probe->holders)
        return;
    arena_free(&probe->arena);
    free(probe);
}

static void saw(struct witness *witness, const struct route *route, const struct decision *decision)
{
    struct probe *probe = CONTAINER_OF(witness, struct probe, witness);
    struct answer answer = {0};
    judge_record(&probe->arena, route, decision, &answer);
    if (answer.layer == LAYER_UPSTREAM) {
        probe->outcome.failure = answer.reason;
        return;
    }
    probe->outcome = (struct msg_probe_outcome){
        .judged = true,
        .verdict = answer.verdict,
        .layer = answer.layer,
        .rule = arena_cstr(&probe->arena, str_from(answer_rule(&answer))),
        .reason = answer.reason,
    };
}

static void on_connection_ended(struct witness *witness)
{
    release(CONTAINER_OF(witness, struct probe, witness));
}

static void on_client_lost(void *owner)
{
    struct probe *probe = owner;
    channel_free(probe->client);
    release(probe);
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    (void)w;
    struct probe *probe = owner;
    probe->outcome.withheld = probe->witness.withheld;
    if (type == MSG_PROBE_OUTCOME)
        channel_send(probe->client, type, msg_probe_outcome_layout, &probe->outcome);
    return type == MSG_PROBE_OUTCOME;
}

static bool take_probe(struct control_taker *taker, struct channel *client, struct wire *w)
{
    static const struct channel_handler handler = {on_message, on_client_lost};
    struct supervisor *s = CONTAINER_OF(taker, struct supervisor, probes.callers);
    struct msg_probe asked = {0};
    if (!is_ready(s) || !wire_decode(w, msg_probe_layout, &asked) || asked.socket < 0)
        return false;
    struct stream *stream = socket_stream(&s->loop, asked.socket, &(struct err){""});
    if (!stream)
        return false;
    struct probe *probe = NEW(struct probe);
    probe->witness = (struct witness){saw, on_connection_ended, .withholds = !asked.sends_writes};
    probe->client = client;
    probe->holders = 2;
    struct str chain[GATE_CHAIN_MAX];
    size_t depth = size_min(cstr_list_count(asked.chain), ARRAY_LEN(chain));
    for (size_t i = 0; i < depth; i++)
        chain[i] = arena_str(&probe->arena, str_from(asked.chain[i]));
    channel_hand_over(client, &handler, probe);
    proxy_accept_witnessed(s->network.proxy, stream, &probe->witness, (struct texts){chain, depth});
    return true;
}

void probes_offer(struct supervisor *s)
{
    s->probes.surveyors = (struct control_taker){.type = MSG_PROBE_SURVEY, .take = take_survey};
    s->probes.callers = (struct control_taker){.type = MSG_PROBE, .take = take_probe};
    control_offer(&s->control, &s->probes.surveyors);
    control_offer(&s->control, &s->probes.callers);
}
