#include "policy/srt/pattern.h"
#include "policy/srt/translate.h"
#include "tests/unit/check.h"

#define FILES "\"filesystem\": {\"denyRead\": [], \"allowWrite\": [], \"denyWrite\": []}"
#define ALLOWING(domains, rest) \
    "{" FILES ", \"network\": {\"deniedDomains\": [], \"allowedDomains\": [" domains "]" rest "}}"
#define MASKING(section) \
    "{" FILES ", \"network\": {\"deniedDomains\": [], \"allowedDomains\": [\"*.a.test\"]," \
    "\"tlsTerminate\": {\"excludeDomains\": [\"x.a.test\"]}}, \"credentials\": {" section "}}"
#define VARIABLE(fields) MASKING("\"envVars\": [{\"name\": \"A\", \"mode\": \"mask\"," fields "}]")

/* The error, or else the warnings. */
static const char *remarks_on(const char *text)
{
    static struct err err;
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf warnings = {0};
    AUTO_POLICY const struct policy *policy = NULL;
    struct srt_settings settings;
    bool unsupported;
    if (srt_settings_parse(&(struct schema_reader){&arena, "s", &warnings, &err}, str_from(text),
                           &settings, &unsupported) &&
        srt_translate(&settings.network, &(struct srt_fixed){0}, &policy, &err))
        err_set(&err, "%s", buf_cstr(&warnings));
    return err.text;
}

TEST(what_srt_takes_becomes_a_policy)
{
    static const char *const texts[] = {
        "\xef\xbb\xbf" ALLOWING("\"localhost:80\", \"[2001:db8::1]:443\", \"*.A.test\"", "") "\r\n",
        ALLOWING("",
                 ", \"_note\": [1], \"allowLocalBinding\": true, \"allowAllUnixSockets\": false"),
        ALLOWING("", ", \"denyRead\": [\"*\", {\"path\": [\"a*b:1/{x}/[\", \"c.test/\"], "
                     "\"unless\": [{\"when\": 1}]}]"),
        ALLOWING("\"a.test\"", ", \"allowRead\": [\"a.test:1/\", \"a.test/{x}\"], \"allowWrite\": "
                               "[\"*.a.test\", \"a.test\"]"),
        VARIABLE("\"injectHosts\": [\"*.b.a.test\"]"),
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        CHECK_STR(str_from(remarks_on(texts[i])), "");
}

TEST(a_fault_is_named)
{
    static const char *const cases[][2] = {
        {"{" FILES "}", "'network' is missing"},
        {ALLOWING("", ", // why\n\"denyRead\": []"), "JSON"},
        {ALLOWING("", ", \"deniedDomains\": [\"a.test\"]"), "deniedDomains"},
        {ALLOWING("\"*\"", ""), "invalid entry '*'"},
        {ALLOWING("\"*.com\"", ""), "invalid entry"},
        {ALLOWING("\"https://a.test\"", ""), "no scheme"},
        {ALLOWING("\"::1\"", ""), "in brackets"},
        {ALLOWING("", ", \"default\": \"allow\""), "can only be"},
        {ALLOWING("", ", \"mitmProxy\": {}"), "network.mitmProxy is not supported"},
        {ALLOWING("", ", \"socksProxyPort\": 1"), "network.socksProxyPort is not supported"},
        {ALLOWING("", ", \"blockedHosts\": [\"a.test\"]"), "unknown key 'blockedHosts'"},
        {ALLOWING("", ", \"enabled\": true"), "warning: 'enabled' is no setting"},
        {ALLOWING("", ", \"deniedResolvedAddresses\": [\"x\"]"), "not an address"},
        {ALLOWING("", ", \"denyRead\": [\"a.test/[z-a]\"]"), "not a valid glob"},
        {VARIABLE("\"injectHosts\": []"), "is empty"},
        {VARIABLE("\"injectHosts\": [\"a.test\"]"), "allowedDomains lacks"},
        {VARIABLE("\"injectHosts\": [\"x.a.test\"]"), "excludeDomains"},
        {VARIABLE("\"maskClaims\": [\"a\"]"), "needs a claim"},
        {VARIABLE("\"extract\": \"(?:a)\""), "captures"},
        {VARIABLE("\"extract\": \"(.*?)x\""), "lazy"},
        {VARIABLE("\"extract\": \"(?<=a)(b)\""), "lookaround"},
        {VARIABLE("\"extract\": \"(a)\\\\1\""), "not supported"},
        {MASKING("\"awsPairs\": [{\"accessKeyIdVar\": \"A\", \"secretAccessKeyVar\": \"B\"}]"),
         "list it in envVars"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_CONTAINS(remarks_on(cases[i][0]), cases[i][1]);
}

TEST(an_expression_captures_what_javascript_would)
{
    static const char *const cases[][3] = {
        {"token:\\s*(\\S+)", "a: b\ntoken:\n  x-\xc3\xa9]\ntoken: y", "x-\xc3\xa9]|y|"},
        {"(?:a|b)=(?<v>[\\w.-]+)", "a=1.2-_, b=c", "1.2-_|c|"},
        {"^k=(.+)", "k=1\r\nk=2", "1|"},
        {"\"k\":\"([^\"\\\\]*)\"", "{\"k\":\"a^]-[b\"}", "a^]-[b|"},
        {"\\b(\\d{2,3})\\b", "1 22 4444 333", "22|333|"},
        {"{([\\^\\]-]+)}\\/\\x41", "{^]-}/A", "^]-|"},
        {"(x*)", "ax", "|x||"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_PATTERN struct pattern pattern = {0};
        AUTO_BUF struct buf all = {0};
        struct err err;
        struct str capture;
        if (!pattern_prepare(&pattern, str_from(cases[i][0]), &err))
            FAIL("%s: %s", cases[i][0], err.text);
        for (size_t offset = 0; pattern_next(&pattern, str_from(cases[i][1]), &offset, &capture);)
            buf_printf(&all, "%.*s|", STR_ARG(capture));
        if (strcmp(buf_cstr(&all), cases[i][2]) != 0)
            FAIL("%s gave %s", cases[i][0], buf_cstr(&all));
    }
}
