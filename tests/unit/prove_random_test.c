/* The prover against brute force: random policies from small alphabets, and every use of the
 * network that those alphabets can spell, put to the real gates. */
#include "policy/prove/cells.h"
#include "tests/unit/prove_support.h"

#include <stdio.h>

/* A policy is a template in which <a|b|c> picks one. Picks nest. */
struct dice {
    size_t rolls[512], next;
};

static struct str take_choice(struct str *rest)
{
    size_t end = 0;
    for (int depth = 0; depth || !str_has(STR("|>"), rest->ptr[end]); end++)
        depth += (rest->ptr[end] == '<') - (rest->ptr[end] == '>');
    struct str choice = str_head(*rest, end);
    *rest = str_skip(*rest, end);
    return choice;
}

/* Each pick uses its own roll, shown or not, so that changing a roll changes one thing. */
static void expand(struct str rest, struct dice *dice, struct buf *out)
{
    while (rest.len) {
        struct str plain = str_head(rest, str_find(rest, '<')), choices[16];
        if (out)
            buf_add(out, plain);
        rest = str_skip(rest, plain.len);
        size_t count = 0;
        while (str_consume(&rest, count ? STR("|") : STR("<")))
            choices[count++] = take_choice(&rest);
        if (!str_consume(&rest, STR(">")))
            return;
        CHECK(dice->next < ARRAY_LEN(dice->rolls));
        size_t chosen = dice->rolls[dice->next++] % count;
        for (size_t i = 0; i < count; i++)
            expand(choices[i], dice, i == chosen ? out : NULL);
    }
}

/* NULL if it does not load. */
static const struct policy *random_policy(const char *rule, struct dice *dice, struct buf *text)
{
    dice->next = 0;
    buf_add(text, STR("network_policies:\n"));
    for (int i = 0; i < 3; i++) {
        buf_printf(text, "  r%d: {", i);
        expand(str_from(rule), dice, text);
        buf_add(text, STR("}\n"));
    }
    const struct policy *policy;
    struct err err;
    return policy_parse("p.yaml", buf_str(text), &policy, &err) ? policy : NULL;
}

struct trial {
    struct gates *candidate, *boundary;
    struct witness use;
    bool exceeds;
};

static void try_use(struct trial *t)
{
    static const struct str files[] = {STR_INIT("/b/x"), STR_INIT("/b/y"), STR_INIT("/b/z")};
    for (unsigned subset = 1; subset < 8 && !t->exceeds; subset++) {
        struct str chain[3];
        t->use.chain = (struct texts){chain, 0};
        for (unsigned i = 0; i < 3; i++)
            if (subset >> i & 1)
                chain[t->use.chain.count++] = files[i];
        t->exceeds = witness_passes(&t->use, t->candidate, NULL) &&
                     !witness_passes(&t->use, t->boundary, NULL);
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH_WORD(word, words) \
    for (struct str rest_##word = STR(words), word; str_next(&rest_##word, ' ', &word);)
// NOLINTEND(bugprone-macro-parentheses)

static void try_connections(struct trial *t)
{
    for (t->use.depth = WITNESS_CONNECTION; t->use.depth <= WITNESS_RAW; t->use.depth++)
        try_use(t);
}

static void compare_with_brute_force(const char *rule, void (*try_all)(struct trial *), int rounds)
{
    int within = 0, exceeding = 0;
    while (within + exceeding < rounds) {
        struct dice dice;
        for (size_t i = 0; i < ARRAY_LEN(dice.rolls); i++)
            dice.rolls[i] = check_random();
        AUTO_BUF struct buf ours = {0}, theirs = {0};
        AUTO_POLICY const struct policy *candidate = random_policy(rule, &dice, &ours);
        for (size_t changes = 1 + check_random_below(dice.next / 6); changes; changes--)
            dice.rolls[check_random_below(dice.next)] = check_random();
        AUTO_POLICY const struct policy *boundary =
            candidate ? random_policy(rule, &dice, &theirs) : NULL;
        if (!boundary || str_eq(buf_str(&ours), buf_str(&theirs)))
            continue;
        /* A counterexample has been through the gates already, so only its absence is in doubt. */
        const char *result = proved(buf_cstr(&ours), buf_cstr(&theirs));
        if (str_starts(str_from(result), STR("exceeds_boundary: network"))) {
            exceeding++;
            continue;
        }
        struct trial t = {gates_compile(candidate, NULL, 0), gates_compile(boundary, NULL, 0),
                          .use = {.port = 443, .address = address_from_v4(0x01020304)}};
        struct err err;
        CHECK(host_parse(STR("h.test"), &t.use.host, &err));
        try_connections(&t);
        t.use.depth = WITNESS_REQUEST;
        try_all(&t);
        if (t.exceeds || strcmp(result, "within_boundary") != 0)
            FAIL("%s\n%s\n%s", result, ours.ptr, theirs.ptr);
        gates_release(t.candidate);
        gates_release(t.boundary);
        within++;
    }
    CHECK(within > rounds / 10 && exceeding > rounds / 10);
}

#define BINARIES "binaries: [{path: '</b/x|/b/y|/b/*|/b/*[xy]>'}], "

static void try_ports(struct trial *t, size_t port_count)
{
    static const uint16_t ports[] = {443, 6443, 444, 445, 2379};
    struct err err;
    EACH_WORD(host,
              "a.h.test b.h.test ab.h.test a.a.h.test z.test 10.1.0.1 8.8.8.8 host.docker.internal")
    {
        CHECK(host_parse(host, &t->use.host, &err));
        EACH_WORD(
            address,
            "10.1.0.1 10.2.0.1 8.8.8.8 9.9.9.9 127.0.0.1 fc00::1 2002:a00:1::1 2002:808:808::1")
        {
            CHECK(address_parse(address, &t->use.address));
            if (t->use.host.is_address && !address_eq(&t->use.address, &t->use.host.address))
                continue;
            for (size_t i = 0; i < 2 * port_count; i++) {
                t->use.port = ports[i / 2];
                t->use.own_address = i % 2;
                try_connections(t);
            }
        }
    }
}

static void try_destinations(struct trial *t)
{
    try_ports(t, 2);
}

static void try_unlisted_ports(struct trial *t)
{
    try_ports(t, 5);
}

TEST(agrees_on_destinations)
{
    compare_with_brute_force(
        BINARIES "<||public_only: true, >endpoints: [{<host: "
                 "'<a.h.test|b.h.test|*.h.test|a*.h.test|**.h.test|"
                 "10.1.0.1|8.8.8.8|host.docker.internal|*.docker.internal>', |host: a.h.test, |>"
                 "ports: [<443|6443|443, 6443>]<|||, tls: skip><|||, protocol: rest, access: full>"
                 "<||, allowed_ips: [<10.0.0.0/8|10.1.0.0/16|8.0.0.0/7|10.0.0.0/8, "
                 "8.8.8.8|'2002::/16'|0.0.0.0/0>]>}]",
        try_destinations, 200);
}

TEST(agrees_on_any_public_and_any_port)
{
    compare_with_brute_force(BINARIES
                             "endpoints: [{<any_public: true<||, port: 443|, ports: [443, 444]>|"
                             "host: '<a.h.test|*.h.test|8.8.8.8|host.docker.internal>', "
                             "<any_port: true|ports: [<443|6443|444>]><||, tls: skip>"
                             "<||, protocol: rest, access: full>>}]",
                             try_unlisted_ports, 100);
}

static void try_paths(struct trial *t)
{
    EACH_WORD(path, "/ /a /b /c /a/ /a/a /a/b /b/a /b/b /a/a/b /ab /a%2Fb /a%2Fa /b%2Fa /a%5Cb "
                    "/a%3Bb /a%3B/b /a/%2Fb")
    {
        EACH_WORD(method, "GET HEAD POST DELETE LINK")
        {
            t->use.path = path;
            t->use.method = method;
            try_use(t);
        }
    }
}

#define PATH "'</a|/a/*|/a/**|/*/b|/**|/a*|/{a,b}|/**/b|/?|/a%2Fb|/[>'"
#define HTTP "{method: '<GET|get|HEAD|POST|*>', path: " PATH "}"
#define AT_HOST "endpoints: [{host: h.test, port: 443"

TEST(agrees_on_rest)
{
    compare_with_brute_force(BINARIES AT_HOST
                             "<||, path: '</a/**|/a*|/*/b|/a/b>'><|, <access: "
                             "<read-only|read-write|full>|rules: [{allow: " HTTP "}, {allow: " HTTP
                             "}]>|, protocol: rest, <access: full|rules: [{allow: " HTTP
                             "}]>, deny_rules: [" HTTP "]>"
                             "<||||, enforcement: audit><|||, allow_encoded_slash: true>}]",
                             try_paths, 200);
}

static void try_queries(struct trial *t)
{
    t->use.method = STR("GET");
    t->use.path = STR("/");
    EACH_WORD(k, "x k=a k=b k=ab k=a.b k= k=a&k=b k=a&k=ab k=a&k=a.b k=%FF K=a k=a&K=b")
    {
        EACH_WORD(j, "x j=a j=b j=a&j=b J=a")
        {
            char query[64];
            t->use.query = (struct str){
                query, (size_t)snprintf(query, sizeof query, "?%.*s&%.*s", STR_ARG(k), STR_ARG(j))};
            try_use(t);
        }
    }
}

#define QUERY \
    "{method: GET, path: /, query: {<|k: <a|b|'*'|'a*'|'**'|{any: [a, b]}|'['>, ><||j: <a|'*'>>}}"

TEST(agrees_on_queries)
{
    compare_with_brute_force(BINARIES AT_HOST ", rules: [{allow: " QUERY "}]<|, deny_rules: [" QUERY
                                              "]>}]",
                             try_queries, 200);
}

/* The model keeps two spellings of a key apart, which may leave it in doubt but never wrong. */
TEST(takes_no_spelling_of_a_query_key_for_another)
{
#define WITH_KEY(allow, deny) \
    WITH_ENDPOINTS( \
        "{host: h.test, port: 443, rules: [{allow: {method: GET, path: /, query: {" allow \
        "}}}], deny_rules: [{query: {" deny "}}]}")
    CHECK_CONTAINS(proved(WITH_KEY("K: a", "j: a"), WITH_KEY("k: a", "j: a")), "exceeds_boundary");
    CHECK_CONTAINS(proved(WITH_KEY("K: '*'", "j: a"), WITH_KEY("K: '*'", "k: a")),
                   "exceeds_boundary");
}

static void try_operations(struct trial *t)
{
    static const struct str fields[] = {STR_INIT("a"), STR_INIT("b"), STR_INIT("ab"),
                                        STR_INIT("c")};
    struct request_content *content = &t->use.content;
    t->use.method = STR("GET");
    t->use.path = STR("/");
    for (content->carrier = CARRIER_HTTP; content->carrier <= CARRIER_TEXT; content->carrier++) {
        content->kind = CONTENT_OTHER;
        try_use(t);
        if (content->carrier == CARRIER_UPGRADE)
            continue;
        content->kind = CONTENT_PERSISTED;
        EACH_WORD(id, "p q r")
        {
            content->persisted_id = id;
            try_use(t);
        }
        content->kind = CONTENT_GRAPHQL;
        for (size_t i = 0; i < 3 * 2 * 6; i++) {
            content->operation = (struct graphql_operation){OPERATION_QUERY + i % 3,
                                                            i / 3 % 2 ? STR("N") : STR(""),
                                                            {fields + i / 6 % 4, 1 + i / 24}};
            try_use(t);
        }
    }
}

#define GRAPHQL \
    "{operation_type: <query|mutation><||, operation_name: '<N|*>'><|, fields: [<a|'a*'|a, b>]>}"
#define FRAME "<{method: <GET|WEBSOCKET_TEXT|'*'>, path: '</|/**|/a>'}|" GRAPHQL ">"
#define ACCESS "access: <read-only|read-write|full>"
#define REGISTRY \
    "<|, persisted_queries: <deny|allow_registered|allow_registered>, graphql_persisted_queries: " \
    "{<p|q>: {operation_type: <query|mutation>, fields: [<a|b>]}}>"

TEST(agrees_on_graphql)
{
    compare_with_brute_force(BINARIES AT_HOST ", protocol: graphql, <" ACCESS
                                              "|rules: [{allow: " GRAPHQL "}, {allow: " GRAPHQL
                                              "}]>"
                                              "<||, deny_rules: [" GRAPHQL "]>" REGISTRY "}]",
                             try_operations, 150);
}

TEST(agrees_on_websockets)
{
    compare_with_brute_force(BINARIES AT_HOST
                             ", protocol: websocket, <" ACCESS
                             "|rules: [{allow: {method: GET, path: /}}, {allow: " FRAME "}]>"
                             "<||, deny_rules: [" FRAME
                             "]>, persisted_queries: allow_registered, graphql_persisted_queries: "
                             "{<p|q>: {operation_type: query, fields: [<a|b>]}}}]",
                             try_operations, 150);
}

static void try_calls(struct trial *t)
{
    struct request_content *content = &t->use.content;
    EACH_WORD(path, "/ /m")
    {
        t->use.path = path;
        for (content->revision = MCP_2025_06_18; content->revision < MCP_REVISIONS;
             content->revision++) {
            t->use.method = STR("GET");
            content->kind = CONTENT_OTHER;
            try_use(t);
            t->use.method = STR("POST");
            content->kind = CONTENT_RESPONSE;
            try_use(t);
            content->kind = CONTENT_CALL;
            EACH_WORD(call, "initialize ping tools/list tasks/get x tools/x tools/call:a "
                            "tools/call:ab tools/call:b tools/call:?")
            {
                str_cut(call, ':', &content->rpc_method, &content->tool);
                try_use(t);
            }
        }
    }
}

#define MCP \
    "{method: <initialize|ping|x|tools/list|'tools/*'|tools/call|tools/call, tool: <a|'a*'|{any: " \
    "[a, b]}>>}"
#define RPC "{method: <ping|x|tools/call|'*'>}"

TEST(agrees_on_mcp_and_json_rpc)
{
    compare_with_brute_force(
        BINARIES AT_HOST
        ", <path: /m, protocol: mcp, rules: [{allow: " MCP "}]<||, deny_rules: [" MCP "]>, mcp: {"
        "<|versions: [<2025-06-18|2026-07-28|2025-06-18, 2025-11-25>], "
        "><|allow_all_known_mcp_methods: true, ><|||strict_tool_names: false>}"
        "|path: '/*', protocol: json-rpc, rules: [{allow: " RPC "}]<||, deny_rules: [" RPC "]>"
        "|" ACCESS ", protocol: rest<||, deny_rules: [{method: POST, path: /m}]>><|||||, "
        "enforcement: audit>}]",
        try_calls, 150);
}

static void try_pushes(struct trial *t)
{
    EACH_WORD(call, "GET:/a/git-receive-pack POST:/a/git-receive-pack POST:/b/GIT-receive-pack "
                    "POST:/a%2Fgit-receive-pack POST:/a/b")
    {
        str_cut(call, ':', &t->use.method, &t->use.path);
        EACH_WORD(ref, "refs/a refs/b refs/a/b refs/a/b/c refs/c")
        {
            for (int deletes = 0; deletes < 2; deletes++) {
                t->use.content = (struct request_content){.ref = ref, .deletes_ref = deletes};
                try_use(t);
            }
        }
    }
}

#define REF "'<refs/a|refs/b|refs/*|refs/a/*|refs/a/**|**>'"

TEST(agrees_on_pushes)
{
    compare_with_brute_force(BINARIES AT_HOST
                             "<||, path: '/a/**'>, " ACCESS "<|, git: {push: {<|allow: [<|" REF
                             "|" REF ", " REF ">], ><|deny: [" REF
                             "], >delete: <true|false>}}|, git: {push: {allow: [" REF "]}}>}]",
                             try_pushes, 150);
}

/* Follows `rest` by moves, and checks that they decode it as target_parse does. */
static bool is_canonical_path(struct languages *languages, struct str rest, struct buf *decoded)
{
    const struct moves *moves = language_moves(languages, LANGUAGE_PATH, 0);
    while (rest.len) {
        const struct move *longest = NULL;
        FOR_EACH(move, *moves)
            if (str_starts(rest, (struct str){move->text, move->length}))
                longest = move;
        if (!longest)
            return false;
        if (longest->decoded != NO_BYTE)
            buf_add_char(decoded, (char)longest->decoded);
        rest = str_skip(rest, longest->length);
        moves = language_moves(languages, LANGUAGE_PATH, longest->next);
    }
    return moves->may_end;
}

TEST(the_language_of_paths_is_what_targets_reduce_to)
{
    static struct target_space space;
    AUTO_ARENA struct arena arena = {0};
    struct languages languages = {.arena = &arena};
    for (int round = 0; round < 20000; round++) {
        AUTO_BUF struct buf path = {0}, decoded = {0};
        buf_add_char(&path, '/');
        add_random_words(&path, "/ / . . a ; % 2 F %2F %2f %5C %3B %41 %25 %20 %C3 %7F %0A \" ~",
                         7);
        struct target target;
        struct err err;
        bool canonical = target_parse(buf_str(&path), &space, &target, &err) &&
                         str_eq(target.path, buf_str(&path));
        if (is_canonical_path(&languages, buf_str(&path), &decoded) != canonical)
            FAIL("%s", buf_cstr(&path));
        if (canonical)
            CHECK_STR(buf_str(&decoded), target.decoded.len ? target.decoded : target.path);
    }
}
