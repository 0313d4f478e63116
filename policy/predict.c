#include "policy/predict.h"

#include "policy/load.h"

#define ROW_LISTS "tests|predictions|rows|cases"
#define VERDICT_KEYS "expect|expected|verdict"

static bool pass_over_null(struct schema_reader *reader, const struct doc_node *node, bool *done)
{
    (void)reader;
    *done = node->kind == DOC_NULL;
    return true;
}

static bool fold_verdict(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    (void)reader;
    (void)node;
    *(enum verdict *)value %= VERDICTS;
    return true;
}

static bool check_row(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct prediction *row = value;
    unsigned verdicts = 0;
    FOR_EACH(member, *node)
        verdicts += str_choice(VERDICT_KEYS, member->key) >= 0;
    if (verdicts != 1)
        return schema_fail(reader, node->at,
                           "this row has %s; write one 'expect: allow', 'deny' or 'audit'",
                           verdicts ? "two verdicts" : "no verdict");
    if (!row->question.binary.len)
        return schema_fail(reader, node->at, "'binary' is empty; write the program's path");
    if (row->expect == VERDICT_ALLOW && row->layer)
        return schema_fail(reader, schema_where(node, "layer"),
                           "only a denial has a layer; leave it out, or expect 'deny'");
    struct aim aim;
    struct err why;
    return question_aim(reader->arena, &row->question, &aim, &why) ||
           schema_fail(reader, node->at, "%s", why.text);
}

static const struct schema_type verdict_type = {
    CHOICE_OF("deny", "allow", "audit", "denied", "allowed"), .after = fold_verdict};
static const struct schema_type layer_type = {
    CHOICE_OF("", "connection", "address", "request", "credential"), .before = pass_over_null};
static const struct schema_type optional_text = {.kind = SCHEMA_TEXT, .before = pass_over_null};

#define ASKED(member, type, flags) \
    { \
#member, &(type), offsetof(struct prediction, question.member), flags \
    }

static const struct schema_field row_fields[] = {
    ASKED(binary, schema_text, FIELD_REQUIRED),
    ASKED(method, optional_text, 0),
    ASKED(url, schema_text, FIELD_REQUIRED),
    FIELD(prediction, expect, verdict_type, 0),
    {"expected", &verdict_type, offsetof(struct prediction, expect), 0},
    {"verdict", &verdict_type, offsetof(struct prediction, expect), 0},
    FIELD(prediction, layer, layer_type, 0),
    FIELD(prediction, rule, optional_text, 0),
    FIELD(prediction, name, optional_text, 0),
    ASKED(parents, schema_texts, 0),
    ASKED(headers, schema_texts, 0),
    ASKED(body, schema_prose, 0),
    ASKED(credential, optional_text, 0),
    ASKED(address, optional_text, 0),
    {0},
};
static const struct schema_type row_type = {OBJECT_OF(prediction, row_fields), .after = check_row};
static const struct schema_type table_type = {LIST_OF(row_type)};

bool predictions_parse(struct arena *arena, const char *file, struct str text,
                       struct predictions *out, struct err *err)
{
    AUTO_ARENA struct arena tree = {0};
    struct doc_node root;
    if (!doc_parse(&tree, file, text, &root, err))
        return false;
    if (root.kind == DOC_MAP) {
        if (root.count != 1 || str_choice(ROW_LISTS, root.items[0].key) < 0)
            return doc_fail(err, file, root.at,
                            "this is not a table of predictions; write a list of rows such as "
                            "'- {binary: /usr/bin/curl, url: https://example.com/, expect: deny}'");
        root = root.items[0];
    }
    AUTO_BUF struct buf warnings = {0};
    *out = (struct predictions){0};
    return schema_read(&(struct schema_reader){arena, file, &warnings, err}, &table_type, &root,
                       out);
}

static void add_unless_empty(struct json object, const char *key, struct str text)
{
    if (text.len)
        json_add_str(object, key, text);
}

void prediction_write(const struct prediction *row, struct json array)
{
    struct json out = json_add_object(array, NULL);
    add_unless_empty(out, "name", row->name);
    json_add_str(out, "binary", row->question.binary);
    add_unless_empty(out, "method", row->question.method);
    json_add_str(out, "url", row->question.url);
    if (row->question.headers.count) {
        struct json headers = json_add_array(out, "headers");
        FOR_EACH(header, row->question.headers)
            json_add_str(headers, NULL, *header);
    }
    add_unless_empty(out, "body", row->question.body);
    json_add_text(out, "expect", verdict_names[row->expect]);
    add_unless_empty(out, "layer", str_from(layer_names[row->layer]));
    add_unless_empty(out, "rule", row->rule);
}

const char *prediction_fault(struct arena *arena, const struct prediction *row,
                             const struct result *result)
{
    const char *verdict = verdict_names[result->verdict];
    if (result->verdict != row->expect)
        return arena_printf(arena, "expected %s, got %s", verdict_names[row->expect], verdict);
    if (row->layer && row->layer != result->layer)
        return arena_printf(arena,
                            "right verdict for the wrong reason: %s at the %s layer, not at the %s "
                            "layer",
                            verdict, layer_names[result->layer], layer_names[row->layer]);
    if (!row->rule.len || str_eq(row->rule, str_from(result->rule)))
        return NULL;
    return arena_printf(
        arena, "right verdict for the wrong reason: %s by %s, not by rule '%s'", verdict,
        result->rule ? arena_printf(arena, "rule '%s'", result->rule) : "no rule", row->rule.ptr);
}

bool prediction_defeats_host_list(const struct policy *policy, const struct prediction *row,
                                  const struct host *host)
{
    if (row->expect == VERDICT_ALLOW)
        return false;
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints) {
            const struct glob *hosts = pattern_or_all(&endpoint->host);
            if (hosts && glob_match(hosts, host_str(host)))
                return true;
        }
    return false;
}
