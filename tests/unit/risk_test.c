#include "policy/edit.h"
#include "policy/risk.h"
#include "tests/unit/prove_support.h"

#define API(options) "{host: api.test, port: 443" options "}"
#define ALLOW(method, path) ", rules: [{allow: {method: '" method "', path: '" path "'}}]"
#define PROVIDED NETWORK(RULE("_provider_p", "/bin/curl", API(ALLOW("GET", "/docs/**"))))
#define PROPOSAL(binary, endpoints) \
    NETWORK("new: {public_only: true, binaries: [{path: '" binary "'}], endpoints: [" endpoints \
            "]}")

/* The result lasts until the next call. */
static struct risk checked(const char *effective, const char *proposal)
{
    static struct arena arena;
    arena_free(&arena);
    AUTO_POLICY const struct policy *before = compared(effective), *proposed = compared(proposal),
                                    *after = NULL;
    struct policy_edit edit = policy_edit_begin(&arena, before);
    edit.effective = true;
    struct err err;
    if (!policy_edit_add_rule(&edit, proposed->rules.items, &err) ||
        !policy_edit_finish(&edit, &after, &err))
        FAIL("%s", err.text);
    return risk_check(&arena, &(struct risk_question){before, after, proposed->rules.items,
                                                      risk_credentialed_hosts(&arena, before)});
}

TEST(a_public_host_without_a_key_is_no_finding)
{
    struct risk risk = checked(PROVIDED, PROPOSAL("/bin/git", "{host: other.test, port: 443}"));
    CHECK_INT(risk.outcome, RISK_WIDENS);
    CHECK_STR(risk.validation_result, "prover: no new findings");
    CHECK_INT(risk.findings.count + risk.notes.count, 0);
}

TEST(what_is_allowed_already_is_covered)
{
    CHECK_INT(checked(PROVIDED, PROPOSAL("/bin/curl", API(ALLOW("HEAD", "/docs/a/*")))).outcome,
              RISK_COVERED);
    CHECK_INT(checked(PROVIDED, PROPOSAL("/bin/curl", API(""))).outcome, RISK_COVERED);
    CHECK_INT(checked(PROVIDED, PROPOSAL("/bin/curl", "{host: 10.0.0.1, port: 1}")).outcome,
              RISK_WIDENS);
}

TEST(read_only_reach_counts_and_hides_its_methods)
{
    struct risk risk = checked(PROVIDED, PROPOSAL("/bin/wget", API(ALLOW("GET", "/a"))));
    CHECK_STR(risk.validation_result,
              "prover: 1 new finding\n  credential_reach_expansion: api.test:443 via /bin/wget");
    CHECK_STR(risk.findings.items[0].request, "GET api.test:443/a");
    CHECK_CONTAINS(
        checked(PROVIDED, PROPOSAL("/bin/curl", "{host: api.test, port: 80}")).validation_result,
        "reach_expansion: api.test:80");
}

TEST(a_new_method_or_a_wider_path_is_a_capability)
{
    struct risk risk = checked(PROVIDED, PROPOSAL("/bin/curl", API(ALLOW("PUT", "/docs/a"))));
    CHECK_STR(risk.validation_result,
              "prover: 1 new finding\n  capability_expansion: PUT on api.test:443 via /bin/curl");
    CHECK_STR(risk.findings.items[0].request, "PUT api.test:443/docs/a");
    risk = checked(PROVIDED, PROPOSAL("/bin/curl", API(ALLOW("GET", "/docs*"))));
    CHECK_INT(risk.findings.count, 1);
    CHECK_STR(risk.findings.items[0].request, "GET api.test:443/docs");
    risk = checked(PROVIDED, PROPOSAL("/bin/curl", API(ALLOW("*", "/docs/a"))));
    CHECK_INT(risk.findings.count, 6);
    CHECK_STR(risk.findings.items[5].method, "TRACE");
}

TEST(audit_under_a_narrower_selector_opens_every_method)
{
    struct risk risk = checked(
        PROVIDED,
        PROPOSAL("/bin/curl", API(", path: /docs/a, enforcement: audit" ALLOW("GET", "/docs/a"))));
    CHECK_CONTAINS(risk.validation_result, "DELETE on api.test:443");
}

TEST(an_uninspectable_client_is_a_bypass)
{
    CHECK_STR(checked(PROVIDED, PROPOSAL("/usr/bin/git", API(""))).validation_result,
              "prover: 2 new findings\n  l7_bypass_credentialed: api.test:443 via /usr/bin/git\n"
              "  credential_reach_expansion: api.test:443 via /usr/bin/git");
    CHECK_CONTAINS(checked(PROVIDED, PROPOSAL("/opt/*", API(""))).validation_result,
                   "bypass_credentialed: api.test:443 via /opt/nc");
}

TEST(a_wildcard_finds_the_credentialed_host_within_it)
{
    struct risk risk =
        checked(NETWORK(RULE("_provider_p", "/bin/curl", "{host: key.api.test, port: 443}")),
                PROPOSAL("/bin/wget", "{host: '**.api.test', port: 443}"));
    CHECK_INT(risk.findings.count, 1);
    CHECK_STR(risk.findings.items[0].request, "CONNECT key.api.test:443");
    CHECK_STR(risk.notes.items[0].name, "wildcard_host");
}

TEST(link_local_reach)
{
    static const char *const proposals[] = {
        PROPOSAL("/c", "{host: 169.254.1.1, port: 80}"),
        PROPOSAL("/c", "{host: 'fe80::1', port: 80}"),
        PROPOSAL("/c", "{host: '*.google.internal', port: 80}"),
        PROPOSAL("/c", "{host: h.test, port: 80, allowed_ips: [169.0.0.0/8]}"),
    };
    for (size_t i = 0; i < ARRAY_LEN(proposals); i++)
        CHECK_CONTAINS(checked(PROVIDED, proposals[i]).validation_result,
                       "1 new finding\n  link_local_reach: ");
}

TEST(notes)
{
    struct risk risk = checked(
        PROVIDED,
        PROPOSAL(
            "/c",
            "{host: 10.0.0.1, ports: [5432, 49152, 49153]},"
            "{port: 1, allowed_ips: [8.8.8.8, 172.0.0.0/8], allow_uninspected_credentials: true}"));
    AUTO_BUF struct buf names = {0};
    FOR_EACH(note, risk.notes)
        buf_printf(&names, "%s ", note->name);
    CHECK_STR(buf_str(&names), "internal_address service_port ephemeral_port internal_allowed_ips "
                               "hostless_allowed_ips uninspected_credentials ");
}

TEST(a_binary_cannot_forge_a_line)
{
    struct risk risk = checked(PROVIDED, PROPOSAL("/a\xe2\x80\x8f"
                                                  "b",
                                                  API("")));
    CHECK_CONTAINS(risk.validation_result, "via /a\\u{200f}b");
}

TEST(what_cannot_be_analysed_is_unavailable)
{
    struct risk risk = checked(
        PROVIDED, PROPOSAL("/bin/curl", API(ALLOW("GET", "/docs/*a????????????????????????"))));
    CHECK_INT(risk.outcome, RISK_UNAVAILABLE);
    CHECK_STR(risk.validation_result, "validation unavailable");
    CHECK_CONTAINS(risk.reason, "too involved");

    AUTO_BUF struct buf ports = {0}, text = {0};
    for (int port = 1; port <= RISK_FINDINGS_MAX + 1; port++)
        buf_printf(&ports, "%d,", port);
    buf_printf(&text, PROPOSAL("/c", "{host: api.test, ports: [%s]}"), buf_cstr(&ports));
    CHECK_CONTAINS(checked(PROVIDED, buf_cstr(&text)).reason, "too many findings");
}

TEST(a_rule_that_binds_a_key_itself_is_credentialed)
{
    struct risk risk = checked(
        NETWORK(RULE("other", "/bin/curl", "{host: other.test, port: 443}")),
        PROPOSAL("/bin/wget", API(ALLOW("GET", "/a") ", credential_binding: {provider: p}")));
    CHECK_CONTAINS(risk.validation_result, "credential_reach_expansion: api.test:443");
}
