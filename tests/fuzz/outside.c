/* Small readers of what comes from outside the fence: servers, clusters, and the host's files. */
#include "base/encode.h"
#include "base/file.h"
#include "base/times.h"
#include "cli/mirrors/client_config.h"
#include "cli/mirrors/urls.h"
#include "cli/term/keys.h"
#include "drivers/image/registry.h"
#include "drivers/kubernetes/admission.h"
#include "drivers/kubernetes/pod_status.h"
#include "net/company.h"
#include "net/hosts.h"
#include "net/trust.h"
#include "net/url.h"
#include "plugins/message.h"
#include "policy/gates.h"
#include "policy/srt/translate.h"
#include "providers/mint.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

static struct err err;

/* ---- Servers ---- */

static void seed_locations(void)
{
    fuzz_seed(STR("../a:b?c#d"));
    fuzz_seed(STR("//[::1]:8/a"));
    fuzz_seed(STR("Bearer realm=\"https://a.test/\\\"t\",service=b, scope = \"c,d\""));
}

/* A redirect that names no host stays with the server, and a challenge's value cannot end early. */
FUZZ_PART(outside, 'r', registry, "", seed_locations)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf challenge = {0};
    struct url base, next;
    CHECK(url_parse(STR("https://a.test/v2/a?b"), &base, &err));
    if (url_parse(str_from(url_join(&arena, &base, input)), &next, &err))
        CHECK(str_contains(input, STR("//")) ||
              (next.encrypted && str_eq(next.authority, base.authority)));

    CHECK(registry_challenge_parameter(&arena, input, STR("scope")).len <= input.len);
    buf_add(&challenge, STR("Bearer scope=\""));
    for (size_t i = 0; i < input.len; i++) {
        buf_add(&challenge, str_has(STR("\"\\"), input.ptr[i]) ? STR("\\") : STR(""));
        buf_add_char(&challenge, input.ptr[i]);
    }
    buf_add(&challenge, STR("\",realm=r"));
    CHECK_STR(registry_challenge_parameter(&arena, buf_str(&challenge), STR("scope")),
              str_trim(input));
    CHECK_STR(registry_challenge_parameter(&arena, buf_str(&challenge), STR("realm")), "r");
}

static void seed_tokens(void)
{
    fuzz_seed(STR("{\"access_token\":\"a\",\"expires_in\":1e3,\"refresh_token\":\"b\"}"));
    fuzz_seed(STR("{\"error\":\"invalid_grant\",\"expires_in\":\"60\"}"));
}

FUZZ_PART(outside, 'o', oauth, "", seed_tokens)
{
    AUTO_ARENA struct arena arena = {0};
    const struct profile_refresh refresh = {.strategy = STRATEGY_OAUTH2_REFRESH_TOKEN};
    struct minted minted = oauth_read(&arena, &refresh, 200, input);
    if (minted.recovery == MINT_DONE)
        CHECK(minted.value.len && !str_has(minted.value, '\n') && !str_has(minted.value, '\0'));
    else
        CHECK(!minted.value.len && str_consists_of(str_from(minted.code), "_"));
}

/* ---- Clusters ---- */

static void seed_pods(void)
{
    static const char *const reasons[] = {"ErrImagePull", "OOMKilled", "StartError", "Evicted",
                                          "Unschedulable"};
    static const char *const states[] = {"waiting", "running", "terminated"};
    for (size_t i = 0; i < ARRAY_LEN(reasons) * ARRAY_LEN(states); i++) {
        AUTO_BUF struct buf pod = {0};
        const char *reason = reasons[i % ARRAY_LEN(reasons)],
                   *state = states[i % ARRAY_LEN(states)];
        buf_printf(
            &pod,
            "{'spec':{'volumes':[{'name':'v','configMap':{}}],'containers':[{'name':'sandbox',"
            "'image':'i','volumeMounts':[{'name':'v'}],'env':[{'name':'A'}]}]},"
            "'status':{'phase':'%s','reason':'%s','conditions':[{'type':'PodScheduled',"
            "'status':'False','reason':'%s'}],'containerStatuses':[{'name':'sandbox',"
            "'state':{'running':{}}},{'name':'bridge','state':{'%s':{'reason':'%s',"
            "'exitCode':1,'message':'seccomp\\n.'}}}]}}",
            i % 2 ? "Failed" : "Pending", reason, reason, state, reason);
        for (char *quote = buf_cstr(&pod); (quote = strchr(quote, '\''));)
            *quote = '"';
        fuzz_seed(buf_str(&pod));
    }
}

FUZZ_PART(outside, 'p', pod, "", seed_pods)
{
    AUTO_ARENA struct arena arena = {0};
    yyjson_val *pod;
    const char **added;
    if (!json_parse(&arena, input, &pod, &err))
        return;
    struct pod_status status = pod_status_read(&arena, pod, false);
    CHECK(status.text[0] && status.image_id);
    CHECK(status.phase == POD_PULL_FAILED || status.final == (status.phase > POD_RUNNING));
    CHECK(pod_status_read(&arena, pod, true).final);
    yyjson_val *ours = pod_find_item(yyjson_ptr_get(pod, "/spec/containers"), "name", "sandbox");
    if (admission_check(&arena, pod, &added, &err))
        CHECK_INT(cstr_list_count(added), yyjson_arr_size(yyjson_obj_get(ours, "env")));
}

/* ---- The host's files and variables ---- */

static void seed_hosts(void)
{
    fuzz_seed(STR("\xef\xbb\xbf"
                  "192.0.2.1\tA.test. b # c\r\n2001:db8::1 a.test\n192.0.2.1 a.test"));
}

/* What follows the input is read as it is, and gains nothing from a comment. */
FUZZ_PART(outside, 'h', hosts, "", seed_hosts)
{
    CLEANUP(hosts_free) struct hosts hosts = {0};
    AUTO_BUF struct buf text = {0};
    const struct address *found;
    buf_add(&text, input);
    buf_printf(&text, "\n192.0.2.9 %0*d #\v", (int)input.len + 1, 0);
    hosts_parse(&hosts, buf_str(&text));
    struct str last =
        str_head(str_skip(buf_str(&text), input.len + strlen("\n192.0.2.9 ")), input.len + 1);
    CHECK(hosts_find(&hosts, last, &found) == 1 && address_v4(found) == 0xc0000209);
    MAP_EACH(entry, &hosts.names) {
        CHECK(!str_has(entry->key, '#') && !str_has(entry->key, '\r'));
        for (size_t i = hosts_find(&hosts, entry->key, &found); i-- > 1;)
            CHECK(!address_eq(found, found + i));
    }
}

static bool is_bypassed(struct str list)
{
    static const struct company_proxy proxy;
    const struct address address = address_from_v4(0xc0000201);
    const struct company company = {.secure = &proxy, .bypass = list};
    return !company_choose(&company, &(struct destination){STR("a.test"), 443, false, &address, 1});
}

static void seed_proxies(void)
{
    fuzz_seed(STR(" SOCKS5h://u%40:p@w@[2001:db8::1]:1/ "));
    fuzz_seed(STR("https://p.test"));
    fuzz_seed(STR("*.A.test.:443,192.0.2.0/24,[::ffff:192.0.2.1]:443,::/0,*"));
}

/* As a proxy's URL and as no_proxy. */
FUZZ_PART(outside, 'c', company, "", seed_proxies)
{
    AUTO_ARENA struct arena arena = {0};
    struct company_proxy proxy;
    if (company_parse_url(&arena, input, &proxy, &err))
        CHECK(proxy.port && proxy.host.len && str_consists_of(proxy.host, "-._:"));
    bool by_one = false;
    for (struct str rest = input, entry; str_next(&rest, ',', &entry);) {
        if (!is_bypassed(entry))
            continue;
        by_one = true;
        CHECK(str_has(entry, '*') || str_has(entry, '/') || str_contains(entry, STR("::")) ||
              str_contains(entry, STR("0:")) || str_contains(entry, STR("192.0.2.1")) ||
              strstr(arena_lower(&arena, entry), "test"));
    }
    CHECK_INT(is_bypassed(input), by_one);
}

/* A bundle goes into the fence, so it must lose its other blocks. */
static void check_bundle(struct str text)
{
    AUTO_BUF struct buf pem = {0};
    AUTO_CLOSE int fd = memfd_create("bundle", 0);
    CHECK(fd_write_all(fd, text) &&
          trust_read(&(struct trust){.file = fd_name(fd).text}, &pem, &err));
    for (struct str rest = buf_str(&pem); rest.len; rest = str_skip(rest, 1))
        if (str_consume(&rest, STR("-----BEGIN ")))
            CHECK(str_ends(str_head(rest, str_find(rest, '-')), STR("CERTIFICATE")));
}

/* Whatever stands before it, a certificate is found whole. */
FUZZ_PART(outside, 't', trust, "tests/unit/trust_test.c", NULL)
{
    AUTO_BUF struct buf text = {0}, der = {0};
    struct str bytes = input.len ? str_head(input, 200) : STR("a");
    for (struct str rest = input; trust_next_certificate(&rest, &der);)
        CHECK(der.len < input.len);
    buf_add(&text, input);
    buf_add(&text, STR("\n-----END A-----\n-----BEGIN CERTIFICATE-----\r\n"));
    base64_encode(&text, bytes);
    buf_add(&text, STR("\r\n-----END CERTIFICATE-----"));
    bool found = false;
    for (struct str rest = buf_str(&text); trust_next_certificate(&rest, &der);)
        found = str_eq(buf_str(&der), bytes);
    CHECK(found);
    check_bundle(buf_str(&text));
}

static void check_setting(void *arena, const struct config_setting *setting)
{
    struct mirror_urls urls, again;
    CHECK(!str_has(setting->value, '\n'));
    if (!mirror_urls_read(arena, setting->value, &urls))
        return;
    CHECK(!str_has(urls.text, '@') && !str_has(urls.text, '?'));
    CHECK(mirror_urls_read(arena, urls.text, &again) && !again.had_login);
    CHECK_STR(again.text, urls.text);
}

static void seed_client_configs(void)
{
    fuzz_seed(STR("[global] ; a\nindex-url: https://u:p@a.test/b?c\n  "
                  "http://localhost:8/aB1cD2eF3gH4iJ5k\n"));
    fuzz_seed(
        STR("[[a]]\nb = {url = \"sparse+https://a.test/\", c = 1}\nd = [ # e\n'http://[::1]',\n]"));
}

/* No login survives in what the sandbox is told of a mirror. */
FUZZ_PART(outside, 'm', mirrors, "", seed_client_configs)
{
    AUTO_ARENA struct arena arena = {0};
    for (enum config_syntax syntax = CONFIG_LINES; syntax <= CONFIG_TOML; syntax++)
        config_parse(&arena, input, syntax, check_setting, &arena);
}

/* glibc, which only this program uses, copies a pattern for each repetition. */
static bool repeats_much(struct str text)
{
    size_t count = 0;
    for (size_t i = 1; i < text.len; i++) {
        if (text.ptr[i - 1] == '{' && ascii_is_digit(text.ptr[i]))
            return true;
        count += text.ptr[i] == '+' || (text.ptr[i] == '*' && str_has(STR("*)"), text.ptr[i - 1]));
    }
    return count > 3;
}

static void seed_srt(void)
{
    fuzz_seed(
        STR("{\"filesystem\":{\"denyRead\":[\"~/a\"],\"allowWrite\":[],\"denyWrite\":[]},"
            "\"network\":{\"deniedDomains\":[\"x.a.test\"],\"allowedDomains\":[\"*.a.test\","
            "\"[2001:db8::1]:443\"],\"allowRead\":[\"b.a.test/{x}*\"],\"denyWrite\":[{\"path\":"
            "[\"b.a.test:1/\"],\"unless\":[{\"when\":1}]}],\"tlsTerminate\":{"
            "\"excludeDomains\":[\"c.a.test\"]}},\"credentials\":{\"envVars\":[{\"name\":\"A\","
            "\"mode\":\"mask\",\"injectHosts\":[\"b.a.test\"],"
            "\"extract\":\"^(?:a|\\\\x41)(?<n>[^\\\\s-z]+).\"}]}}"));
}

/* What is accepted leaves no host open to all. */
FUZZ_PART(outside, 's', srt, "", seed_srt)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf warnings = {0};
    AUTO_POLICY const struct policy *policy = NULL;
    struct srt_settings settings;
    bool unsupported;
    if (repeats_much(input) ||
        !srt_settings_parse(&(struct schema_reader){&arena, "s", &warnings, &err}, input, &settings,
                            &unsupported) ||
        !srt_translate(&settings.network, &(struct srt_fixed){0}, &policy, &err))
        return;
    struct host host;
    CHECK(host_parse(str_from(arena_printf(&arena, "h%zu.unlisted", input.len)), &host, &err));
    struct gates *gates = gates_compile(policy, NULL, 0);
    struct connect_verdict verdict =
        gate_connect(gates, &(struct gate_call){&STR("/bin/a"), 1, &host, 443});
    CHECK(verdict.reason != CONNECT_ALLOWED || strstr(arena_lower(&arena, input), "unlisted"));
    gates_release(gates);
}

/* ---- Terminals, Lua workers and encodings ---- */

static void seed_texts(void)
{
    fuzz_seed(STR("a\033[A\033OB\033[200~\xc3\xa9\033\033[1;5\033"));
    fuzz_seed(STR("{\"a\":[\"\\u00e9\\ud83d\\ude00\\u0000\",1.5,null]}"));
    fuzz_seed(STR("2030-02-28T23:59:59Z"));
    fuzz_seed(STR("90d"));
    fuzz_seed(STR("[::ffff:192.0.2.1]:443"));
    fuzz_seed(STR("YQ==%41"));
}

static void check_keys(struct str input)
{
    struct key key;
    for (struct str was = input; key_next(&input, &key); was = input)
        CHECK(key.bytes.ptr == was.ptr && key.bytes.len + input.len == was.len);
    /* Else the terminal would seem dead. */
    CHECK(input.len < 64);
}

static void check_message(struct arena *arena, struct str input)
{
    AUTO_BUF struct buf line = {0};
    yyjson_val *value;
    (void)!message_read(arena, input, &value, &err);
    message_write_string(&line, input, true);
    CHECK(!str_has(buf_str(&line), '\n') && message_read(arena, buf_str(&line), &value, &err));
    CHECK_STR(json_str(value), input);
}

static void check_encoding(void (*encode)(struct buf *out, struct str bytes),
                           bool (*decode)(struct buf *out, struct str text), struct str input)
{
    AUTO_BUF struct buf text = {0}, bytes = {0};
    CHECK(!decode(&bytes, input) || bytes.len <= input.len);
    buf_clear(&bytes);
    encode(&text, input);
    CHECK(decode(&bytes, buf_str(&text)));
    CHECK_STR(buf_str(&bytes), input);
}

FUZZ_PART(outside, 'e', text, "", seed_texts)
{
    AUTO_ARENA struct arena arena = {0};
    check_keys(input);
    check_message(&arena, input);
    check_encoding(base64_encode, base64_decode, input);
    check_encoding(percent_encode, percent_decode, input);

    const char *text = arena_cstr(&arena, input);
    uint64_t seconds;
    if (timestamp_parse(text, &seconds))
        CHECK(!span_parse(text, &seconds));
    else if (span_parse(text, &seconds))
        CHECK(seconds >= strtoull(text, NULL, 10));

    struct host host, again;
    uint16_t port;
    if (host_parse_authority(input, 1, &host, &port, &err))
        CHECK(port && host_parse(host_str(&host), &again, &err) && host_equal(&host, &again));
}
