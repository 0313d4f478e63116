/* Readers of one field or one small file, each of which feeds a decision. */
#include "base/pathname.h"
#include "cli/review/hunks.h"
#include "drivers/git/layout.h"
#include "drivers/git/scope.h"
#include "drivers/kubernetes/budget.h"
#include "net/http1.h"
#include "net/websocket.h"
#include "proxy/inquiry.h"
#include "tests/fuzz/fuzz.h"

/* ---- A request's method overrides and WebSocket extensions ---- */

static void seed_requests(void)
{
#define START "POST /a?_method=put&%5Fmethod=+A,b HTTP/1.1\r\nHost: a\r\n"
    fuzz_seed(STR(START "X-HTTP-Method-Override: a, b;c\r\nx_method_override: d\r\n\r\n"));
    fuzz_seed(STR(START "Sec-WebSocket-Extensions: permessage-deflate; a=1, b\r\n\r\n"));
}

/* Whatever stands before it, a last override is noted, unless there are too many to pass. */
static void check_last_override(const struct http_head *head, struct str target)
{
    static struct target_space space;
    static struct request request;
    const struct overridden *noted = &request.overridden;
    struct inquiry inquiry = {.request = &request};
    if (!target_parse(target, &space, &inquiry.target, &(struct err){""}))
        return;
    inquiry_note_overrides(&inquiry, head);
    bool found = noted->count > OVERRIDES_MAX;
    for (size_t i = 0; i < noted->count; i++) {
        struct str method = str_from(noted->methods[i]);
        CHECK(method.len && http_token_length(method) == method.len);
        found |= str_eq(method, STR("LAST"));
    }
    CHECK(found);
}

static void check_overrides(struct http_head *head)
{
    struct str names = STR("X_HTTP-Method x-http-method-override X-Method_Override"), name;
    while (str_next(&names, ' ', &name) && http_add(&head->fields, name, STR("LAST"))) {
        check_last_override(head, head->target);
        head->fields.count--;
    }
    AUTO_BUF struct buf target = {0};
    buf_add(&target, head->target);
    buf_printf(&target, "%c%%5fmethod=LAST", str_has(head->target, '?') ? '&' : '?');
    check_last_override(head, buf_str(&target));
}

FUZZ_PART(fragments, 'r', request, "", seed_requests)
{
    static struct http_head head;
    if (http1_read_request(&input, 0, &head, &(struct err){""}) != HTTP1_DONE)
        return;
    check_overrides(&head);
    if (!http_find(&head.fields, WS_EXTENSIONS_FIELD))
        CHECK_INT(ws_extensions_of(&head.fields), WS_PLAIN);
    if (http_add(&head.fields, WS_EXTENSIONS_FIELD, STR("other")))
        CHECK_INT(ws_extensions_of(&head.fields), WS_UNKNOWN);
}

/* ---- Paths in git's files, and names in its folders ---- */

static bool is_tidy(UNUSED const void *context, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(path, pathname_tidy(&arena, str_from(path)));
    return true;
}

static void seed_git_paths(void)
{
    fuzz_seed(STR("gitdir: ../../a/./b//\r\n"));
    fuzz_seed(STR("/a/objects\n../../b\n\"c\"\n"));
}

FUZZ_PART(fragments, 'g', git_paths, "tests/unit/git_rules_test.c", seed_git_paths)
{
    AUTO_ARENA struct arena arena = {0};
    if (git_all_lenders("/w/.git/objects/info", input, is_tidy, NULL))
        CHECK(!str_starts(input, STR("\"")) && !str_contains(input, STR("\n\"")));
    if (git_role_of(GIT_REPOSITORY, input, false) == GIT_DATA)
        CHECK(str_choice("config|commondir|hooks|head", str_from(arena_lower(&arena, input))) < 0);

    const char *named = git_named_folder(&arena, input, STR("gitdir: "));
    const char *joined = named ? git_join(&arena, "/w/a", str_from(named)) : NULL;
    if (!joined)
        return;
    const char *whole = arena_printf(&arena, "%s/%s", named[0] == '/' ? "" : "/w/a", named);
    CHECK_STR(joined, pathname_tidy(&arena, str_from(whole)));
}

/* ---- What a review shows of a file. A tab parts the two texts. ---- */

static struct str take_line(struct str *rest)
{
    struct str line = str_head(*rest, str_find(*rest, '\n') + 1);
    *rest = str_skip(*rest, line.len);
    return line;
}

static void apply(struct str before, struct str hunks, struct buf *out)
{
    for (size_t taken = 0; hunks.len;) {
        struct str line = take_line(&hunks), text = str_skip(line, 1);
        if (str_consume(&hunks, STR("\\ No newline at end of file\n")))
            text.len--;
        char mark = line.ptr[0];
        CHECK(str_has(STR("@ +-"), mark));
        size_t first = mark == '@' ? strtoul(line.ptr + strlen("@@ -"), NULL, 10) : 0;
        for (; taken + 1 < first; taken++)
            buf_add(out, take_line(&before));
        if (mark == ' ' || mark == '-') {
            CHECK_STR(take_line(&before), text);
            taken++;
        }
        if (mark == ' ' || mark == '+')
            buf_add(out, text);
    }
    buf_add(out, before);
}

static void seed_texts(void)
{
    fuzz_seed(STR("1\n2\n3\n4\n5\n6\n7\n8\n9\n+\n@@ -1\t2\n3\n4\n5\n6\n7\n8\n9\n\\ \r\n"));
}

FUZZ_PART(fragments, 'd', diff, "", seed_texts)
{
    AUTO_BUF struct buf hunks = {0}, made = {0};
    struct str before, after;
    str_cut(input, '\t', &before, &after);
    hunks_write(&hunks, before, after);
    apply(before, buf_str(&hunks), &made);
    CHECK_STR(buf_str(&made), after);
}

/* ---- A cluster's refusal of a pod's amounts ---- */

static void seed_refusals(void)
{
    fuzz_seed(STR("minimum cpu usage per Container is 1.5, minimum memory usage per Pod is 9Gi, "
                  "minimum cpu usage per Pod is 999m, maximum memory usage per"));
}

/* The same refusal is news once, so the attempts end. */
FUZZ_PART(fragments, 'b', budget, "tests/unit/pod_objects_test.c", seed_refusals)
{
    AUTO_FREE char *refusal = mem_cstr(input);
    const struct spec_limits given = {500, 1 << 30};
    struct objections objections = {0};
    CHECK(!budget_hear(&objections, refusal) || !budget_hear(&objections, refusal));
    struct budget budget = budget_of_workload(&objections, given);
    CHECK_INT(budget.limit.cpu_millis, given.cpu_millis);
    CHECK_INT(budget.limit.memory_bytes, given.memory_bytes);
    CHECK(budget.request.cpu_millis <= given.cpu_millis);
}
