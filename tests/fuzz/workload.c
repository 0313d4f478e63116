/* Small readers of what a workload chooses: its proposals, names and files. */
#include "base/archive.h"
#include "base/file.h"
#include "base/logcall.h"
#include "cli/access/gitignore.h"
#include "drivers/git/keys.h"
#include "drivers/git/layout.h"
#include "policy/draft.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static struct err err;

static struct str next_line(struct str *rest)
{
    struct str line;
    str_cut(*rest, '\n', &line, rest);
    return line;
}

/* ---- Rules that wait for approval ---- */

static void check_draft(struct arena *arena, const struct policy_rule *rule)
{
    struct policy_rule stored;
    struct str text = draft_print(arena, rule);
    if (!draft_read(arena, text, &stored, &err))
        FAIL("%s in:\n%.*s", err.text, STR_ARG(text));
    CHECK_STR(draft_print(arena, &stored), text);
    CHECK(stored.public_only && str_consists_of(stored.key, "_-."));
    FOR_EACH(endpoint, stored.endpoints)
        CHECK(!endpoint->tls && !endpoint->enforcement && !endpoint->allow_private);
    CHECK(str_consists_of(str_from(draft_summary(arena, rule)), " _./:@%+=,*-"));
}

static void seed_proposal(void)
{
    fuzz_seed(
        STR("{\"intent_summary\":\"a\",\"operations\":[{\"addRule\":{\"ruleName\":\"r\","
            "\"rule\":{\"binaries\":[{\"path\":\"/b\"}],\"endpoints\":[{\"host\":\"*.a.test\","
            "\"ports\":[443],\"protocol\":\"rest\",\"enforcement\":\"enforce\","
            "\"allowed_ips\":[\"10.0.0.0/8\"],\"rules\":[{\"allow\":{\"method\":\"GET\","
            "\"path\":\"/a\",\"query\":{\"q\":\"*\"}}}]},{\"host\":\"b.test\",\"port\":1,"
            "\"access\":\"full\",\"deny_rules\":[{\"method\":\"*\",\"path\":\"/\"}]}]}}}]}"));
}

FUZZ_PART(workload, 'p', proposal, "", seed_proposal)
{
    AUTO_ARENA struct arena arena = {0};
    struct draft_proposal proposal;
    if (!draft_read_proposal(&arena, input, &proposal, &err))
        return;
    for (size_t i = 0; i < proposal.rule_count; i++)
        check_draft(&arena, &proposal.rules[i]);
}

static void seed_calls(void)
{
    fuzz_seed(STR("/bin/a\na.test\nGET\n/a/*/{b,c}/%5b?\n/bin/b"));
    fuzz_seed(STR("/bin/[a]*, b\\\n2606:4700::1\nPUT\n/[CREDENTIAL]/%2f\n/\xff\xe2\x80\xa8"));
    fuzz_seed(STR("/a\nA.test.\n\n/\n] [count:9] call=,"));
}

/* Lines give the caller, host, method and path of a denial. Its draft admits no neighbour. */
FUZZ_PART(workload, 'd', denial, "", seed_calls)
{
    static struct target_space space;
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *base = policy_default(), *approved = NULL;
    struct msg_denial denial = {.binary = next_line(&input), .port = 443};
    denial.host = next_line(&input);
    denial.method = next_line(&input);
    denial.kind = denial.method.len ? DENIAL_REQUEST : DENIAL_CONNECTION;
    struct target target;
    struct policy_rule rule;
    if (!target_parse(next_line(&input), &space, &target, &err))
        return;
    denial.path = target.path;
    if (!draft_check_denial(&arena, &denial, &err) ||
        !draft_from_denial(&arena, base, &denial, &rule, &err))
        return;
    check_draft(&arena, &rule);
    struct policy_edit edit = policy_edit_begin(&arena, base);
    draft_apply(&edit, &rule);
    CHECK(policy_edit_finish(&edit, &approved, &err));
    struct gates *gates = gates_compile(approved, NULL, 0);
    struct str *parts[] = {&denial.binary, &denial.host, &denial.method, &denial.path};
    /* A key's place in the path takes any text. */
    size_t count = !denial.method.len ? 2 : str_contains(denial.path, STR("CREDENTIAL")) ? 3 : 4;
    for (size_t i = 0; i < count; i++) {
        struct str exact = *parts[i];
        *parts[i] = str_from(arena_printf(&arena, "%.*sx", STR_ARG(exact)));
        CHECK(!draft_passes(gates, &denial, &err));
        *parts[i] = exact;
    }
    gates_release(gates);
}

/* ---- A verdict, read back from the log: no name that a workload chose can pose as another. ----
 */

static void check_callers(struct arena *arena, struct str chain, const struct event *event)
{
    struct str path;
    CHECK(logcall_next_caller(arena, &chain, &path));
    CHECK_STR(path, event->binary.len ? event->binary : STR("-"));
    if (event->ancestors->len && !str_eq(*event->ancestors, event->binary)) {
        CHECK(logcall_next_caller(arena, &chain, &path));
        CHECK_STR(path, *event->ancestors);
    }
    CHECK_STR(chain, "");
}

FUZZ_PART(workload, 'l', logcall, "", seed_calls)
{
    enum { UNCUT_MAX = 250 };
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    struct str rest = str_head(input, UNCUT_MAX), ancestor;
    struct event event = {.action = ACTION_DENIED,
                          .binary = next_line(&rest),
                          .mode = STR("raw"),
                          .ancestors = &ancestor,
                          .ancestor_count = 1,
                          .host = STR("a.test"),
                          .port = 1,
                          .engine = STR("opa"),
                          .repeats = 2};
    event.policy = next_line(&rest);
    event.activity = next_line(&rest);
    event.path = next_line(&rest);
    event.message = event.reason = ancestor = rest;
    event.class = event.activity.len && str_starts(event.path, STR("/")) ? EVENT_HTTP : EVENT_NET;
    if (event.class == EVENT_NET) {
        event.activity = STR("OPEN");
        event.path = STR("");
    }
    struct logline line;
    struct logcall call;
    logline_write(&text, LOG_TEXT, &event, &(struct log_stamp){1, LOG_SANDBOX, "", "", false});
    CHECK(logline_read(str_head(buf_str(&text), text.len - 1), &line) &&
          logcall_read(&line, &call));
    CHECK(call.action == ACTION_DENIED && call.count == 2 && !call.is_trial);
    CHECK_STR(call.authority, "a.test:1");
    CHECK_STR(call.engine, "opa");
    CHECK_STR(logcall_unescape(&arena, call.path), event.path);
    check_callers(&arena, call.chain, &event);
}

/* ---- Settings and an unfinished rebase or am, as git reads them ---- */

static void seed_progress(void)
{
    fuzz_seed(STR("pick 1 a\n\t# b\r\n exec c\nx\td\n"));
    fuzz_seed(STR(" '--whitespace=fix' '-C1' '--reject'\n"));
    fuzz_seed(STR("[options]\nstrategy = ort\n"));
    fuzz_seed(STR("[remote \"o\"]\nurl = ssh://a/b\npushurl = a@b:c\n[branch.a]\nremote = o\n"
                  "[submodule \"s\"]\nupdate = none\nurl = ../a\n[core]\nworktree = a"));
}

/* Nothing harmless names a program, a helper or a repository of the host. */
static void check_settings(struct str text)
{
    AUTO_ARENA struct arena arena = {0};
    struct git_config config;
    if (!git_config_parse(&arena, text, &config))
        return;
    FOR_EACH(setting, config) {
        struct str value = str_from(setting->value);
        if (git_key_judge(setting, false) != GIT_KEY_HARMLESS ||
            str_starts(setting->key, STR("advice.")))
            continue;
        CHECK(!str_ends(setting->key, STR(".update")) || !str_has(value, '!'));
        if (str_ends(setting->key, STR("url")))
            CHECK(str_find(value, ':') < str_find(value, '/') && value.ptr[0] != '-' &&
                  !str_starts(str_skip(value, str_find(value, ':')), STR("::")));
    }
}

FUZZ_PART(workload, 'g', progress, "tests/unit/git_rules_test.c", seed_progress)
{
    AUTO_BUF struct buf out = {0};
    check_settings(input);
    for (enum git_role role = GIT_HEAD; role < GIT_ROLE_COUNT; role++) {
        buf_clear(&out);
        git_make_harmless(role, input, STR(""), &out);
        char *rest = buf_cstr(&out);
        CHECK((role != GIT_CONFLICTS && role != GIT_ALTERNATES) || !rest[strspn(rest, "\n")]);
        for (char *line; role == GIT_TODO && (line = strsep(&rest, "\n"));) {
            line += strspn(line, " \t");
            CHECK(line[0] != 'x' && !str_starts(str_from(line), STR("exec")));
        }
        for (char *word; role == GIT_APPLY_OPTIONS && (word = strsep(&rest, " \t\r\n"));)
            CHECK(!word[0] || str_choice("'-C|'-p", str_head(str_from(word), 3)) >= 0 ||
                  str_choice("'--whi|'--ign|'--rej", str_head(str_from(word), 6)) >= 0);
    }
}

/* ---- A download, and then an upload that heeds the .gitignore files in it ---- */

static void add_entry(struct buf *out, uint16_t kind, struct str name, struct str contents)
{
    buf_add(out, BYTES((struct archive_head){kind, 06755, (uint32_t)name.len, contents.len, 5, 0}));
    buf_add(out, name);
    buf_add(out, contents);
}

static void seed_archive(void)
{
    AUTO_BUF struct buf s = {0};
    add_entry(&s, ARCHIVE_FOLDER, STR("top"), STR(""));
    add_entry(&s, ARCHIVE_FILE, STR("file"), STR("text"));
    add_entry(&s, ARCHIVE_LINK, STR("a"), STR("../out"));
    add_entry(&s, ARCHIVE_FOLDER, STR("b"), STR(""));
    add_entry(&s, ARCHIVE_FILE, STR("secret"), STR("text"));
    add_entry(&s, ARCHIVE_LEAVE, STR(""), STR(""));
    add_entry(&s, ARCHIVE_FILE, STR(".gitignore"),
              STR("\xef\xbb\xbf*\r\n!/b/ \n# c\n!**/s[a-z]?ret\nb/**"));
    add_entry(&s, ARCHIVE_LEAVE, STR(""), STR(""));
    fuzz_seed(buf_str(&s));
}

static void upload(void)
{
    AUTO_CLOSE int root = open("/", O_PATH), out = memfd_create("out", 0);
    struct gitignore *ignore = gitignore_new("/in");
    struct archive_source source = {root, "in", "in", .filter = gitignore_filter(ignore)};
    (void)!archive_write(out, &source, &err);
    /* This reports what was left out. */
    AUTO_CLOSE int errors = dup(STDERR_FILENO);
    CHECK(dup2(out, STDERR_FILENO) >= 0);
    gitignore_finish(ignore);
    CHECK(dup2(errors, STDERR_FILENO) >= 0);
}

FUZZ_PREPARED(workload, 'a', archive, "", seed_archive, scratch_prepare)
{
    AUTO_CLOSE int in = memfd_create("in", 0);
    CHECK(fd_write_all(in, input) && lseek(in, 0, SEEK_SET) == 0);
    scratch_enter();
    if (archive_read(in, &(struct archive_destination){"/in", true, "top", .merge = true}, &err))
        upload();
    scratch_check_decoy();
    scratch_leave();
}
