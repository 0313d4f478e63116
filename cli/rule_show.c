#include "cli/rule_show.h"

#include "base/json_yaml.h"
#include "base/text.h"
#include "cli/listing.h"

enum { LEFTOVERS_SHOWN = 10, LEFTOVERS_WAIT_MS = 2000 };

static void add_field(struct buf *out, const char *title, struct str text)
{
    if (!text.len)
        return;
    buf_printf(out, "  %s: ", title);
    text_escape(out, text, "");
    buf_add_char(out, '\n');
}

static void add_member(struct buf *out, const char *title, yyjson_val *object, const char *key)
{
    add_field(out, title, json_str(yyjson_obj_get(object, key)));
}

static bool is_one_word(struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] <= ' ' || text.ptr[i] > '~' || str_has(STR(",[]\""), text.ptr[i]))
            return false;
    return text.len > 0;
}

/* Quoted if it could pass for more than one word of the line that it is in. */
static void add_value(struct buf *out, yyjson_val *value)
{
    struct str text = json_str(value);
    if (is_one_word(text)) {
        buf_add(out, text);
        return;
    }
    AUTO_FREE char *json = yyjson_val_write(value, YYJSON_WRITE_ESCAPE_UNICODE, NULL);
    buf_add(out, str_from(json));
}

/* So that no option goes unseen, whatever the schema gains. */
static void add_other_members(struct buf *out, const char *before, yyjson_val *object,
                              const char *shown)
{
    yyjson_obj_iter keys = yyjson_obj_iter_with(object);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&keys));) {
        if (str_choice(shown, json_str(key)) >= 0)
            continue;
        buf_printf(out, "%s%s=", before, json_str(key).ptr);
        add_value(out, yyjson_obj_iter_get_val(key));
    }
}

static void add_word(struct buf *out, yyjson_val *object, const char *key)
{
    if (!*json_get_text(object, key))
        return;
    buf_add_char(out, ' ');
    add_value(out, yyjson_obj_get(object, key));
}

static void add_matchers(struct buf *out, const char *verb, yyjson_val *list)
{
    yyjson_arr_iter items = yyjson_arr_iter_with(list);
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));) {
        yyjson_val *allow = yyjson_obj_get(item, "allow"), *matcher = allow ? allow : item;
        buf_printf(out, ", %s", verb);
        add_word(out, matcher, "method");
        add_word(out, matcher, "path");
        add_other_members(out, " ", matcher, "method|path");
    }
}

static void add_endpoint(struct buf *out, yyjson_val *endpoint)
{
    const char *protocol = json_get_text(endpoint, "protocol"),
               *access = json_get_text(endpoint, "access");
    buf_printf(out, "%s%s", out->len ? ", " : "", json_get_text(endpoint, "host"));
    if (yyjson_obj_get(endpoint, "port"))
        buf_printf(out, ":%jd", (intmax_t)json_get_int(endpoint, "port"));
    yyjson_arr_iter ports = yyjson_arr_iter_with(yyjson_obj_get(endpoint, "ports"));
    for (yyjson_val *port; (port = yyjson_arr_iter_next(&ports));)
        buf_printf(out, "%c%d", ports.idx > 1 ? ',' : ':', yyjson_get_int(port));
    if (!*protocol || strcmp(protocol, "tcp") == 0)
        buf_add(out, STR(" [L4"));
    else
        buf_printf(out, " [L7 %s%s%s", protocol, *access ? ", " : "", access);
    add_other_members(out, ", ", endpoint,
                      "host|port|ports|protocol|access|enforcement|rules|deny_rules");
    if (strcmp(json_get_text(endpoint, "enforcement"), "audit") == 0)
        buf_add(out, STR(", NOT ENFORCED"));
    add_matchers(out, "allow", yyjson_obj_get(endpoint, "rules"));
    add_matchers(out, "deny", yyjson_obj_get(endpoint, "deny_rules"));
    buf_add_char(out, ']');
}

static void add_command(struct buf *out, yyjson_val *request)
{
    static const char *const titles[] = {"With the credential group", "Able to read",
                                         "Able to read and change"};
    int access = str_choice("grant|read|write", json_str(yyjson_obj_get(request, "access")));
    buf_add(out, STR("  Runs once:"));
    yyjson_arr_iter words = yyjson_arr_iter_with(yyjson_obj_get(request, "command"));
    for (yyjson_val *word; (word = yyjson_arr_iter_next(&words));) {
        buf_add_char(out, ' ');
        add_value(out, word);
    }
    buf_printf(out, "\n  %s:", access < 0 ? "With" : titles[access]);
    add_word(out, request, "target");
    buf_add(out, STR("\n  In a new sandbox with this one's policy and providers, at:"));
    add_word(out, request, "workdir");
    buf_add_char(out, '\n');
}

void rule_show_reach(struct buf *out, yyjson_val *chunk)
{
    if (yyjson_obj_get(chunk, "request")) {
        add_command(out, yyjson_obj_get(chunk, "request"));
        return;
    }
    AUTO_BUF struct buf endpoints = {0}, binaries = {0};
    yyjson_val *rule = yyjson_obj_get(chunk, "proposed_rule");
    yyjson_arr_iter items = yyjson_arr_iter_with(yyjson_obj_get(rule, "endpoints"));
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
        add_endpoint(&endpoints, item);
    items = yyjson_arr_iter_with(yyjson_obj_get(rule, "binaries"));
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
        buf_printf(&binaries, "%s%s", binaries.len ? ", " : "", json_get_text(item, "path"));
    add_field(out, "Endpoints", buf_str(&endpoints));
    if (endpoints.len)
        add_field(out, "Binaries", buf_str(&binaries));
    else
        add_member(out, "Executable", chunk, "binary");
    add_member(out, "SHA-256", chunk, "sha256");
    add_member(out, "Address", chunk, "address");
}

void rule_show_yaml(struct buf *out, yyjson_val *chunk)
{
    AUTO_BUF struct buf yaml = {0};
    yyjson_val *rule = yyjson_obj_get(chunk, "proposed_rule");
    if (!yyjson_arr_size(yyjson_obj_get(rule, "endpoints")))
        return;
    buf_add(out, STR("  In the policy:\n"));
    json_write_yaml(&yaml, rule);
    for (struct str rest = buf_str(&yaml), line; str_next(&rest, '\n', &line);)
        buf_printf(out, "    %.*s\n", STR_ARG(line));
}

void rule_show_risk(struct buf *out, yyjson_val *chunk)
{
    struct str verdict, rest;
    add_member(out, "Security", chunk, "security_notes");
    str_cut(json_str(yyjson_obj_get(chunk, "validation_result")), '\n', &verdict, &rest);
    str_consume(&verdict, STR("prover: "));
    add_field(out, "Prover", verdict);
    yyjson_arr_iter findings = yyjson_arr_iter_with(yyjson_obj_get(chunk, "findings"));
    for (yyjson_val *finding; (finding = yyjson_arr_iter_next(&findings));) {
        add_member(out, "  Finding", finding, "summary");
        add_member(out, "    Makes possible", finding, "request");
    }
}

void rule_show_obstacle(struct buf *out, yyjson_val *chunk)
{
    add_member(out, "Cannot be approved as it is", chunk, "application_error");
}

void rule_show(struct buf *out, yyjson_val *chunk)
{
    const char *status = json_get_text(chunk, "status");
    bool by_agent = strcmp(json_get_text(chunk, "source"), "agent_authored") == 0;
    add_member(out, "Chunk", chunk, "id");
    add_member(out, "Status", chunk, "status");
    add_member(out, "Rule", chunk, "rule_name");
    add_member(out, "Binary", chunk, "binary");
    buf_printf(out, "  Confidence: %.0f%%\n",
               100 * yyjson_get_num(yyjson_obj_get(chunk, "confidence")));
    if (by_agent) {
        buf_add(out, STR("  Rationale: [untrusted, written by the agent] \""));
        text_escape(out, json_str(yyjson_obj_get(chunk, "rationale")), "\\\"");
        buf_add(out, STR("\"\n"));
    } else {
        add_member(out, "Rationale", chunk, "rationale");
    }
    rule_show_risk(out, chunk);
    rule_show_reach(out, chunk);
    rule_show_yaml(out, chunk);
    buf_printf(out, "  Hits: %jd\n", (intmax_t)json_get_int(chunk, "hit_count"));
    add_member(out, "Decided by", chunk, "decided_by");
    add_member(out, "Reason", chunk, "rejection_reason");
    add_member(out, "Expires", chunk, "expires_at");
    if (strcmp(status, "approved") != 0) {
        rule_show_obstacle(out, chunk);
        add_member(out, "Review token", chunk, "review_token");
    }
}

const char *rule_show_keeping(struct arena *arena, yyjson_val *sandbox)
{
    if (!listing_is_past_run(sandbox))
        return NULL;
    return arena_printf(arena, "The run has ended; keep the rules with 'ultari rule export %s'.",
                        json_get_text(sandbox, "name"));
}

static void report_pending(const char *sandbox, const char *const *summaries, size_t count)
{
    report("%zu draft rule%s pending:", count, count == 1 ? " is" : "s are");
    for (size_t i = 0; i < size_min(count, LEFTOVERS_SHOWN); i++)
        report("  %s", summaries[i]);
    if (count > LEFTOVERS_SHOWN)
        report("  and %zu more", count - LEFTOVERS_SHOWN);
    report("review with 'ultari rule get %s'", sandbox);
}

/* A hook or the mode would approve it again, and the export has no temporary rule. */
static bool is_worth_keeping(yyjson_val *chunk)
{
    return strcmp(json_get_text(chunk, "status"), "approved") == 0 &&
           strcmp(json_get_text(chunk, "decided_by"), "user") == 0 &&
           !*json_get_text(chunk, "expires_at") && !yyjson_obj_get(chunk, "request") &&
           !*json_get_text(chunk, "sha256");
}

void rule_show_leftovers(struct arena *arena, const char *sandbox)
{
    AUTO_API struct api api = {
        .arena = arena, .never_start = true, .timeout_ms = LEFTOVERS_WAIT_MS};
    struct err ignored; /* the run's own result is what counts */
    if (!listing_fetch_all(&api, api_path(&api, "/v1/sandboxes/%s/proposals?", sandbox), "chunks",
                           &ignored))
        return;
    const char **pending = NULL;
    size_t count = 0, approved = 0;
    yyjson_arr_iter chunks = yyjson_arr_iter_with(yyjson_obj_get(api.reply, "chunks"));
    for (yyjson_val *chunk; (chunk = yyjson_arr_iter_next(&chunks));) {
        approved += is_worth_keeping(chunk);
        if (strcmp(json_get_text(chunk, "status"), "pending") == 0)
            *ARENA_PUSH(arena, pending, count) = json_get_text(chunk, "summary");
    }
    if (approved)
        report("%zu rule%s approved for this run only", approved,
               approved == 1 ? " was" : "s were");
    if (count)
        report_pending(sandbox, pending, count);
    if (count || approved)
        report("for next time: 'ultari rule export %s > %s.yaml', then run with '--policy %s.yaml'",
               sandbox, sandbox, sandbox);
}
