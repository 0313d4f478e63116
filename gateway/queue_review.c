#include "gateway/queue_review.h"

#include "gateway/queue_command.h"
#include "gateway/recent.h"
#include "gateway/revisions.h"
#include "gateway/sandboxes_spec.h"
#include "gateway/settings.h"
#include "policy/merge.h"
#include "policy/near.h"
#include "policy/risk.h"

bool footing_load(struct footing *footing, struct err *err)
{
    struct db *db = footing->gateway->db;
    struct arena *arena = &footing->arena;
    struct effective_policy policy = {.text = STR(SANDBOX_DEFAULT_POLICY)};
    if (footing->lasting)
        return true;
    if (!settings_load(db, arena, footing->sandbox_id, &footing->settings, err) ||
        (footing->sandbox_id &&
         !revisions_effective(footing->gateway, arena, footing->sandbox_id, &policy, err)) ||
        !recent_parse(policy.text, &footing->effective, err))
        return false;
    footing->version = policy.version;
    footing->is_global = policy.is_global;
    footing->hash = arena_cstr(arena, str_from(recent_hash(footing->effective).text));
    struct policy_edit edit = policy_edit_begin(arena, footing->effective);
    policy_edit_remove_expired(&edit, UINT64_MAX);
    footing->lasting = array_copy(arena, &edit.draft, 1, 0, sizeof edit.draft);
    return true;
}

void footing_free(struct footing *footing)
{
    policy_release(footing->effective);
    arena_free(&footing->arena);
}

static struct str trusted_ranges(const struct footing *footing)
{
    return str_from(settings_text(&footing->settings, SETTING_TRUSTED_PRIVATE_RANGES));
}

/* The part of a policy that bears on the rule, once the approvals ahead of it are made. */
static struct policy_edit edit_near(struct footing *footing, const struct policy *policy,
                                    const struct policy_rule *rule)
{
    struct policy_edit edit = policy_edit_near(&footing->arena, policy, rule);
    FOR_EACH(earlier, footing->ahead)
        if (rules_share_host(earlier, rule))
            draft_apply(&edit, earlier);
    return edit;
}

static bool finish_effective(struct policy_edit *edit, const struct policy **out, struct err *err)
{
    edit->effective = true;
    return policy_edit_finish(edit, out, err);
}

static bool lets_through(const struct footing *footing, const struct policy *policy,
                         const struct msg_denial *denial, struct err *why)
{
    AUTO_GATES struct gates *gates = gates_compile_under(
        policy, &(struct gates_conditions){.now = clock_wall_ms() / 1000,
                                           .trusted_ranges = trusted_ranges(footing)});
    return draft_passes(gates, denial, why);
}

bool footing_allows(struct footing *footing, const struct msg_denial *denial, struct err *why)
{
    struct host host;
    if (!host_parse(denial->host, &host, why))
        return false;
    const struct glob exact = {.prefix = host_str(&host)};
    const struct policy_endpoint endpoint = {.host = {exact.prefix, &exact}};
    struct policy_edit edit =
        edit_near(footing, footing->effective, &(struct policy_rule){.endpoints = {&endpoint, 1}});
    AUTO_POLICY const struct policy *near = NULL;
    return finish_effective(&edit, &near, why) && lets_through(footing, near, denial, why);
}

struct policy_edit footing_candidate(const struct footing *footing, struct arena *arena,
                                     const struct policy_rule *rule)
{
    struct policy_edit edit = policy_edit_begin(arena, footing->lasting);
    edit.effective = true;
    if (rule->endpoints.count)
        draft_apply(&edit, rule);
    return edit;
}

struct assessment {
    struct risk risk;
    const char *candidate_hash;
};

static void assess_executable(struct footing *footing, struct assessment *out)
{
    static const struct risk_note note = {
        "changed_executable", "Another file has taken this path since it first connected; "
                              "approving gives it every right of that path."};
    out->risk.notes.items = &note;
    out->risk.notes.count = 1;
    out->risk.validation_result = "prover: no new findings";
    out->candidate_hash = footing->hash;
}

struct trial {
    struct footing *footing;
    const struct policy_rule *rule;
};

static bool try_rule(struct policy_edit *edit, const void *context, struct err *err)
{
    (void)err;
    const struct trial *trial = context;
    *edit = edit_near(trial->footing, &edit->draft, trial->rule);
    draft_apply(edit, trial->rule);
    return true;
}

/* Could the rule be saved, and would it do what it is for? */
static bool check_effect(struct footing *footing, const struct chunk *chunk,
                         const struct policy *candidate, const struct policy_rule *rule,
                         struct err *why)
{
    AUTO_ARENA struct arena scratch = {0};
    struct revision_change trial = {
        .apply = try_rule, .context = &(struct trial){footing, rule}, .dry_run = true};
    return (!footing->sandbox_id ||
            revisions_change(footing->gateway, &scratch, footing->sandbox_id, &trial, why)) &&
           (chunk->stage == STAGE_PROPOSAL ||
            lets_through(footing, candidate, &chunk->denial, why)) &&
           draft_check_reach(rule, trusted_ranges(footing), why);
}

/* A rule that may reach private addresses changes those before it too. */
static const char *candidate_hash(struct footing *footing, const struct policy_rule *rule)
{
    AUTO_ARENA struct arena scratch = {0};
    struct policy_edit whole = footing_candidate(footing, &scratch, rule);
    struct policy_hash hash = rule->public_only && rule->endpoints.count
                                  ? recent_hash_variant(footing->effective, &whole.draft)
                                  : policy_hash(&whole.draft);
    return arena_cstr(&footing->arena, str_from(hash.text));
}

static bool assess_rule(struct footing *footing, const struct chunk *chunk, struct review *review,
                        struct assessment *out, struct err *why)
{
    struct arena *arena = &footing->arena;
    bool drafted = chunk->stage != STAGE_PROPOSAL;
    AUTO_POLICY const struct policy *before = NULL;
    AUTO_POLICY const struct policy *candidate = NULL;
    struct policy_edit edit = edit_near(footing, footing->lasting, &review->rule);
    if (!finish_effective(&edit, &before, why))
        return false;
    review->covered = drafted && lets_through(footing, before, &chunk->denial, why);
    draft_apply(&edit, &review->rule);
    if (!finish_effective(&edit, &candidate, why)) {
        out->risk.validation_result = arena_printf(arena, "policy invalid: %s", why->text);
        return fail_prefix(why, "it does not fit the policy");
    }
    out->candidate_hash = candidate_hash(footing, &review->rule);
    out->risk = risk_check(
        arena, &(struct risk_question){before, candidate, &review->rule,
                                       risk_credentialed_hosts(arena, footing->effective)});
    if (!check_effect(footing, chunk, candidate, &review->rule, why))
        return false;
    review->covered |= !drafted && out->risk.outcome == RISK_COVERED;
    return out->risk.outcome != RISK_UNAVAILABLE ||
           fail(why, "validation unavailable: %s", out->risk.reason);
}

static void add_risk(const struct risk *risk, struct json out)
{
    struct json findings = json_add_array(out, "findings"), notes = json_add_array(out, "notes");
    FOR_EACH(finding, risk->findings) {
        struct json item = json_add_object(findings, NULL);
        json_add_text(item, "category", risk_category_name(finding->category));
        json_add_text(item, "binary", finding->binary);
        json_add_text(item, "host", finding->host);
        json_add_int(item, "port", finding->port);
        json_add_text(item, "method", finding->method);
        json_add_text(item, "summary", finding->summary);
        json_add_text(item, "request", finding->request);
    }
    AUTO_BUF struct buf all = {0};
    FOR_EACH(note, risk->notes) {
        struct json item = json_add_object(notes, NULL);
        json_add_text(item, "name", note->name);
        json_add_text(item, "text", note->text);
        buf_printf(&all, "%s%s", all.len ? " " : "", note->text);
    }
    json_add_str(out, "security_notes", buf_str(&all));
    json_add_text(out, "validation_result", risk->validation_result);
}

static bool lists(yyjson_val *review, const char *list, const char *member, const char *text)
{
    yyjson_arr_iter items = yyjson_arr_iter_with(yyjson_obj_get(review, list));
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
        if (strcmp(json_get_text(item, member), text) == 0)
            return true;
    return false;
}

/* Could someone have seen the chunk while it looked safer? */
static bool has_changed(yyjson_val *before, const struct risk *risk)
{
    bool changed = yyjson_is_true(yyjson_obj_get(before, "changed"));
    FOR_EACH(finding, risk->findings)
        changed |= !lists(before, "findings", "summary", finding->summary);
    FOR_EACH(note, risk->notes)
        changed |= !lists(before, "notes", "text", note->text);
    return before && changed;
}

static yyjson_val *write_review(struct footing *footing, const struct chunk *chunk,
                                const struct review *review, const struct assessment *assessment)
{
    struct json out = json_object(&footing->arena);
    add_risk(&assessment->risk, out);
    json_add_str(out, "application_error", str_from(review->obstacle));
    json_add_text(out, "current_effective_policy_hash", footing->hash);
    json_add_text(out, "candidate_effective_policy_hash", assessment->candidate_hash);

    AUTO_BUF struct buf reviewed = {0};
    json_write(&reviewed, out);
    buf_printf(&reviewed, "\n%s\n%.*s", chunk->key, STR_ARG(chunk->rule));
    json_add_text(out, "review_token", digest_hex(buf_str(&reviewed)).text);
    json_add_bool(out, "changed", has_changed(chunk->review, &assessment->risk));
    return json_freeze(out);
}

bool review_make(struct footing *footing, const struct chunk *chunk,
                 const struct draft_terms *terms, struct review *out, struct err *err)
{
    *out = (struct review){0};
    bool is_command = chunk->stage == STAGE_COMMAND;
    if (!is_command && (!draft_read(&footing->arena, chunk->rule, &out->rule, err) ||
                        !draft_impose(&footing->arena, &out->rule, terms, err)))
        return false;
    struct assessment assessment = {.candidate_hash = ""};
    struct err why;
    if (chunk->stage == DENIAL_EXECUTABLE)
        assess_executable(footing, &assessment);
    else if (is_command ? !command_assess(footing, chunk, &assessment.risk, &why)
                        : !assess_rule(footing, chunk, out, &assessment, &why))
        out->obstacle = arena_cstr(&footing->arena, str_from(why.text));
    if (footing->is_global) {
        out->covered = false;
        out->obstacle = UNDER_GLOBAL_POLICY;
    }
    out->json = write_review(footing, chunk, out, &assessment);
    return true;
}

static const char *first_unaccepted(yyjson_val *list, const char *member,
                                    const char *const *accepted)
{
    yyjson_arr_iter items = yyjson_arr_iter_with(list);
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));) {
        const char *name = json_get_text(item, member);
        if (!cstr_list_has(accepted, name))
            return name;
    }
    return NULL;
}

bool review_check(const struct review *review, const char *const *accepted, struct err *err)
{
    if (review->obstacle)
        return fail(err, "%s", review->obstacle);
    if (!accepted)
        return true;
    const char *name =
        first_unaccepted(yyjson_obj_get(review->json, "findings"), "category", accepted);
    name = name ? name : first_unaccepted(yyjson_obj_get(review->json, "notes"), "name", accepted);
    return !name || fail(err, "the approval does not accept %s; name it after \"approve\"", name);
}
