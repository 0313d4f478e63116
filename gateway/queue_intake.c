/* Makes chunks of what a supervisor reports, none of which is trusted. */
#include "gateway/logs.h"
#include "gateway/notify.h"
#include "gateway/queue.h"
#include "gateway/sandboxes.h"
#include "gateway/sandboxes_link.h"

#include <time.h>

/* Of pending chunks. None is ever pushed out, and a flood fills only its own share: that of one
 * binary on one domain, then of that binary. Proposals have a share apart. */
enum { SITE_MAX = 32, BINARY_MAX = 128, DRAFTS_MAX = 512, PROPOSALS_MAX = 64 };
enum { OVERFLOW_LOG_MS = 60000 };
/* A rule can be written to be slow to check. After a burst, a sandbox's proposals get one part in
 * PACE_SHARE of the gateway's time. */
enum { PACE_BURST_MS = 500, PACE_SHARE = 10 };

static const char *key_of(struct arena *arena, struct str identity)
{
    return arena_cstr(arena, str_from(digest_hex(identity).text));
}

/* The last two labels, or of an address the first part. */
static struct str domain_of(struct str host)
{
    struct address address;
    if (address_parse(host, &address))
        return str_head(host, str_find(host, address_is_v4(&address) ? '.' : ':'));
    struct str rest = str_head(host, str_find_last(host, '.'));
    size_t dot = str_find_last(rest, '.');
    return dot < rest.len ? str_skip(host, dot + 1) : host;
}

static struct chunk chunk_of_denial(struct arena *arena, const char *sandbox_id,
                                    const struct msg_denial *denial)
{
    struct chunk chunk = {.sandbox_id = sandbox_id, .stage = denial->kind, .denial = *denial};
    AUTO_BUF struct buf identity = {0};
    buf_printf(&identity, "%d\n%.*s\n%.*s:%u\n%.*s\n%.*s\n", denial->kind, STR_ARG(denial->binary),
               STR_ARG(denial->host), denial->port, STR_ARG(denial->method), STR_ARG(denial->path));
    if (denial->rpc_method.len)
        buf_printf(&identity, "%.*s\n%.*s\n", STR_ARG(denial->rpc_method), STR_ARG(denial->tool));
    if (denial->kind == DENIAL_EXECUTABLE)
        buf_add(&identity, digest_str(&denial->digest));
    chunk.key = key_of(arena, buf_str(&identity));
    chunk.site = arena_cstr(arena, domain_of(denial->host));
    chunk.hits = denial->hits ? denial->hits : 1;
    return chunk;
}

static void take_rule(struct arena *arena, struct chunk *chunk, const struct policy_rule *rule)
{
    chunk->status = CHUNK_PENDING;
    chunk->created_ms = chunk->seen_ms = clock_wall_ms();
    chunk->rule = draft_print(arena, rule);
    chunk->rule_name = rule->name.ptr;
    chunk->summary = draft_summary(arena, rule);
}

static bool add_review(struct footing *footing, struct chunk *chunk, struct review *review,
                       struct err *err)
{
    if (!review_make(footing, chunk, &(struct draft_terms){0}, review, err))
        return false;
    chunk->review = review->json;
    return true;
}

bool queue_draft(struct footing *footing, const struct msg_denial *denial, struct chunk *out,
                 struct err *err)
{
    static const char *const rationales[DENIAL_KINDS] = {
        [DENIAL_CONNECTION] = "No rule allows this connection.",
        [DENIAL_REQUEST] = "No rule allows this request.",
        [DENIAL_ADDRESS] = "A rule allows the name, but it has a private address.",
        [DENIAL_EXECUTABLE] = "This is not the file that first connected from that path.",
    };
    struct policy_rule rule;
    struct review review;
    *out = chunk_of_denial(&footing->arena, footing->sandbox_id, denial);
    if (!footing_load(footing, err) ||
        !draft_from_denial(&footing->arena, footing->effective, denial, &rule, err))
        return false;
    take_rule(&footing->arena, out, &rule);
    out->rationale = str_from(rationales[denial->kind]);
    return add_review(footing, out, &review, err);
}

static bool check_room(struct gateway *gateway, const struct chunk *chunk, struct err *err)
{
    struct link_pace *pace = link_pace(chunk->sandbox_id);
    bool proposed = chunk->stage >= STAGE_PROPOSAL;
    DB_ROWS(rows, gateway->db,
            "SELECT count(*), sum(binary = ?1), sum(binary = ?1 AND site = ?2) FROM chunks"
            " WHERE sandbox = ?3 AND status = ?4 AND (stage >= ?5) = ?6",
            chunk->denial.binary, chunk->site, chunk->sandbox_id, CHUNK_PENDING, STAGE_PROPOSAL,
            proposed);
    bool room = db_next(&rows) && db_int(&rows, 0) < (proposed ? PROPOSALS_MAX : DRAFTS_MAX) &&
                db_int(&rows, 1) < BINARY_MAX && db_int(&rows, 2) < SITE_MAX;
    if (!db_finish(&rows, err))
        return false;
    if (!room && gateway->loop.now >= pace->quiet_until) {
        pace->quiet_until = gateway->loop.now + OVERFLOW_LOG_MS;
        gateway_log(gateway, chunk->sandbox_id,
                    &(struct event){.class = EVENT_CONFIG,
                                    .activity = STR("DROPPED"),
                                    .severity = SEVERITY_MEDIUM,
                                    .message = STR("Too many like drafts are pending to add more; "
                                                   "decide them, or use 'ultari rule clear'"),
                                    .fields = {{"binary", chunk->denial.binary},
                                               {"site", str_from(chunk->site)}}});
    }
    return room || fail(err, "too many like it are pending; wait until they are decided");
}

static bool enqueue(struct footing *footing, struct chunk *chunk, struct err *err)
{
    struct gateway *gateway = footing->gateway;
    struct sandbox_record record;
    if (!sandbox_load(gateway->db, &footing->arena, chunk->sandbox_id, &record, err) ||
        !judge_is_news(gateway->db, chunk, &chunk->deciding, err) ||
        !chunk_insert(gateway->db, &footing->arena, chunk, err))
        return false;
    chunk->sandbox = record.name;
    news_announce(chunk, "created");
    if (chunk->deciding)
        judge_wake(gateway, chunk->sandbox_id);
    else
        notify_person(gateway, chunk);
    return true;
}

static bool find_latest(struct footing *footing, const char *key, struct chunk *out,
                        struct err *err)
{
    CHUNK_ROWS(rows, footing->gateway->db, "sandbox = ? AND key = ? ORDER BY serial DESC",
               footing->sandbox_id, key);
    return chunk_first(&rows, &footing->arena, out, err);
}

/* A rejection holds against repeats, unless a hook made it and the hooks or mode have changed. */
static bool still_stands(struct db *db, const struct chunk *chunk, bool *stands, struct err *err)
{
    bool news;
    *stands = chunk->status == CHUNK_PENDING ||
              (chunk->status == CHUNK_REJECTED && strcmp(chunk->decided_by, BY_GATEWAY) != 0);
    if (chunk->status != CHUNK_REJECTED || !str_starts(str_from(chunk->decided_by), STR("hook:")))
        return true;
    if (!judge_is_news(db, chunk, &news, err))
        return false;
    *stands = !news;
    return true;
}

static bool count_repeat(struct gateway *gateway, struct chunk *chunk, uint64_t hits,
                         struct err *err)
{
    chunk->hits += hits;
    chunk->seen_ms = clock_wall_ms();
    if ((chunk->status == CHUNK_PENDING && !chunk->deciding &&
         !judge_is_news(gateway->db, chunk, &chunk->deciding, err)) ||
        !chunk_update(gateway->db, chunk, err))
        return false;
    news_announce(chunk, "updated");
    if (chunk->deciding)
        judge_wake(gateway, chunk->sandbox_id);
    return true;
}

/* Denials */

/* It was on its way while the policy changed. */
static bool take_late_denial(struct footing *footing, uint64_t hits, struct chunk *latest,
                             struct err *err)
{
    if (footing->is_global)
        return fail(err, "the global policy allows it now; try again");
    if (latest->status != CHUNK_APPROVED)
        *latest = (struct chunk){.sandbox_id = footing->sandbox_id, .status = CHUNK_APPROVED};
    else if (!count_repeat(footing->gateway, latest, hits, err))
        return false;
    latest->policy_version = footing->version;
    return true;
}

static bool take_denial(struct footing *footing, struct msg_denial *denial, struct chunk *out,
                        struct err *err)
{
    struct gateway *gateway = footing->gateway;
    if (!draft_check_denial(&footing->arena, denial, err))
        return false;
    const struct chunk fresh = chunk_of_denial(&footing->arena, footing->sandbox_id, denial);
    bool stands;
    if (!find_latest(footing, fresh.key, out, err) || !still_stands(gateway->db, out, &stands, err))
        return false;
    if (stands || (out->status == CHUNK_APPROVED && denial->kind == DENIAL_EXECUTABLE))
        return count_repeat(gateway, out, fresh.hits, err);
    /* A flood is turned away before the policy is read. */
    if ((!out->row && !check_room(gateway, &fresh, err)) || !footing_load(footing, err))
        return false;
    if (footing_allows(footing, denial, err))
        return take_late_denial(footing, fresh.hits, out, err);
    return (!out->row || check_room(gateway, &fresh, err)) &&
           queue_draft(footing, denial, out, err) && enqueue(footing, out, err);
}

/* Proposals */

static bool supersede(struct footing *footing, const struct chunk *newer, int64_t first_row,
                      struct err *err)
{
    struct verdict verdict = {
        .by = BY_GATEWAY,
        .reason = arena_printf(&footing->arena, "superseded by chunk %s", newer->id)};
    for (struct chunk older;;) {
        CHUNK_ROWS(
            rows, footing->gateway->db,
            "sandbox = ? AND status = ? AND stage = ? AND binary = ? AND site = ? AND serial < ?",
            newer->sandbox_id, CHUNK_PENDING, STAGE_PROPOSAL, newer->denial.binary, newer->site,
            first_row);
        if (!chunk_first(&rows, &footing->arena, &older, err))
            return false;
        if (!older.row)
            return true;
        if (!queue_reject(footing->gateway, &older, &verdict, err))
            return false;
    }
}

static void log_proposed(struct footing *footing, const struct chunk *chunk)
{
    const char *message = arena_printf(&footing->arena, "agent_authored proposal chunk:%s %s",
                                       chunk->id, chunk->summary);
    gateway_log(footing->gateway, chunk->sandbox_id,
                &(struct event){.class = EVENT_CONFIG,
                                .activity = STR("PROPOSED"),
                                .message = str_from(message)});
}

/* *first_row is the lowest that this submission has; those before it may be superseded. */
static bool take_proposed_rule(struct footing *footing, const struct policy_rule *rule,
                               struct str intent, int64_t *first_row, struct chunk *out,
                               struct err *err)
{
    struct gateway *gateway = footing->gateway;
    struct arena *arena = &footing->arena;
    const struct policy_endpoint *first = rule->endpoints.items;
    struct chunk fresh = {
        .sandbox_id = footing->sandbox_id,
        .stage = STAGE_PROPOSAL,
        .denial.binary = rule->binaries.items[0].path.text,
        .rationale = intent,
        .hits = 1,
        .site = arena_printf(arena, "%s:%u", first->host.text.ptr, first->ports.items[0])};
    take_rule(arena, &fresh, rule);
    fresh.key = key_of(arena, fresh.rule);
    bool stands;
    if (!draft_check_floor(rule, err) || !find_latest(footing, fresh.key, out, err) ||
        !still_stands(gateway->db, out, &stands, err))
        return false;
    struct review review;
    if (!stands) {
        *out = fresh;
        if (!check_room(gateway, out, err) || !add_review(footing, out, &review, err))
            return false;
        if (review.covered)
            return fail(err, NOTHING_NEW);
    }
    if (stands ? !count_repeat(gateway, out, 1, err) : !enqueue(footing, out, err))
        return false;
    *first_row = out->row < *first_row ? out->row : *first_row;
    if (stands)
        return true;
    log_proposed(footing, out);
    return supersede(footing, out, *first_row, err);
}

static bool check_pace(uint64_t paced_until, struct err *err)
{
    return paced_until <= clock_monotonic_ms() + (uint64_t)PACE_BURST_MS * PACE_SHARE ||
           fail(err, "proposals come too fast to be checked; send it again in a few seconds");
}

struct mark {
    uint64_t wall_ms;
    clock_t processor;
};

static struct mark mark_now(void)
{
    return (struct mark){clock_monotonic_ms(), clock()};
}

/* Charges a rest for the processor time used since *mark, which it moves on. Waiting for the
 * processor is no rest, as the gateway answers nobody meanwhile. */
static void charge(uint64_t *paced_until, struct mark *mark)
{
    struct mark now = mark_now();
    uint64_t rest =
        (uint64_t)(now.processor - mark->processor) * (PACE_SHARE - 1) / (CLOCKS_PER_SEC / 1000);
    *paced_until = size_max(*paced_until, mark->wall_ms) + (now.wall_ms - mark->wall_ms) + rest;
    *mark = now;
}

static bool check_enabled(struct footing *footing, struct err *err)
{
    return footing_load(footing, err) &&
           (settings_on(&footing->settings, SETTING_AGENT_POLICY_PROPOSALS_ENABLED) ||
            fail(err, "proposals are turned off for this sandbox"));
}

static void take_proposal(struct footing *footing, const struct msg_propose *message)
{
    uint64_t *paced_until = &link_pace(footing->sandbox_id)->paced_until;
    const char *ids[DRAFT_OPERATIONS_MAX + 1] = {0}, *refusals[DRAFT_OPERATIONS_MAX + 1] = {0};
    struct msg_proposed answer = {.ticket = message->ticket, .ids = ids, .refusals = refusals};
    struct draft_proposal proposal = {0};
    struct err invalid, err;
    if (!check_enabled(footing, &invalid) ||
        !draft_read_proposal(&footing->arena, message->body, &proposal, &invalid))
        answer.invalid = invalid.text;
    int64_t first_row = INT64_MAX;
    struct mark mark = mark_now();
    for (size_t i = 0; !answer.invalid && i < proposal.rule_count; i++) {
        const struct policy_rule *rule = &proposal.rules[i];
        struct chunk chunk;
        if (check_pace(*paced_until, &err) &&
            take_proposed_rule(footing, rule, proposal.intent, &first_row, &chunk, &err))
            ids[cstr_list_count(ids)] = chunk.id;
        else
            refusals[cstr_list_count(refusals)] =
                arena_printf(&footing->arena, "%s: %s", rule->name.ptr, err.text);
        charge(paced_until, &mark);
    }
    link_send(footing->sandbox_id, MSG_QUEUE_PROPOSED, msg_proposed_layout, &answer);
}

/* Commands */

static bool queue_command(struct footing *footing, struct str body, struct chunk *out,
                          struct err *err)
{
    struct gateway *gateway = footing->gateway;
    struct chunk fresh = {.sandbox_id = footing->sandbox_id,
                          .site = "",
                          .stage = STAGE_COMMAND,
                          .status = CHUNK_PENDING,
                          .hits = 1};
    struct sandbox_record record;
    if (!check_enabled(footing, err) ||
        !sandbox_load(gateway->db, &footing->arena, footing->sandbox_id, &record, err) ||
        !command_read(footing, &record.spec, body, &fresh, err))
        return false;
    fresh.created_ms = fresh.seen_ms = clock_wall_ms();
    fresh.key = key_of(&footing->arena, fresh.rule);
    bool stands;
    if (!find_latest(footing, fresh.key, out, err) || !still_stands(gateway->db, out, &stands, err))
        return false;
    if (stands)
        return count_repeat(gateway, out, 1, err);
    struct review review;
    *out = fresh;
    if (!check_room(gateway, out, err) || !add_review(footing, out, &review, err) ||
        !enqueue(footing, out, err))
        return false;
    log_proposed(footing, out);
    return true;
}

static void take_command(struct footing *footing, const struct msg_propose *message)
{
    struct chunk chunk;
    struct err err;
    bool queued = queue_command(footing, message->body, &chunk, &err);
    const char *const ids[] = {queued ? chunk.id : NULL, NULL};
    link_send(footing->sandbox_id, MSG_QUEUE_PROPOSED, msg_proposed_layout,
              &(struct msg_proposed){message->ticket, queued ? NULL : err.text, ids, ids + 1});
}

bool queue_on_message(struct gateway *gateway, const char *sandbox_id, uint16_t type,
                      struct wire *w)
{
    AUTO_FOOTING struct footing footing = {.gateway = gateway, .sandbox_id = sandbox_id};
    struct msg_denial denial = {0};
    struct msg_lookup lookup = {0};
    struct msg_propose proposal = {0};
    struct chunk chunk;
    struct err err = {""};
    bool found;
    if (type == MSG_QUEUE_PROPOSE && wire_decode(w, msg_propose_layout, &proposal)) {
        take_proposal(&footing, &proposal);
        return true;
    }
    if (type == MSG_QUEUE_COMMAND && wire_decode(w, msg_propose_layout, &proposal)) {
        take_command(&footing, &proposal);
        return true;
    }
    if (type == MSG_QUEUE_DENIAL && wire_decode(w, msg_denial_layout, &denial))
        found = take_denial(&footing, &denial, &chunk, &err);
    else if (type == MSG_QUEUE_LOOKUP && wire_decode(w, msg_lookup_layout, &lookup))
        found = chunk_find(gateway->db, &footing.arena, sandbox_id, lookup.id, &chunk, &err) &&
                chunk.row;
    else
        return false;
    if (!found)
        chunk = (struct chunk){.sandbox_id = sandbox_id, .reason = err.text};
    news_send(&chunk, denial.ticket | lookup.ticket);
    return true;
}
