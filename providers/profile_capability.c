#include "providers/profile_capability.h"

#include "base/file.h"
#include "base/paths.h"
#include "base/subprocess.h"
#include "net/url.h"
#include "policy/files.h"

#include <errno.h>

#define MOCK_SECRET "made-up-secret"
#define MOCK_BODY \
    "{\"access_token\":\"made-up-token\",\"token\":\"made-up-token\",\"expires_in\":3600}"

const char *const *capabilities_of(enum profile_function function)
{
    static const char *const local[] = {"env", "read", "run", NULL};
    static const char *const remote[] = {"https", NULL};
    if (function == PROFILE_DISCOVER)
        return local;
    return function == PROFILE_VERIFY || function == PROFILE_REFRESH ? remote : NULL;
}

bool profile_may_dial(const struct address *address, bool encrypted)
{
    enum address_class class = address_classify(address);
    return class == ADDRESS_PRIVATE || class == ADDRESS_LOOPBACK ||
           (class == ADDRESS_PUBLIC && encrypted);
}

void capability_server_free(struct capability_server *server)
{
    http_client_cancel(server->request);
    arena_wipe(&server->arena);
}

static void refuse_undeclared(struct capability_server *server, const char *list, const char *what)
{
    script_refuse(server->run, "'%.200s' is not declared; add it to capabilities.%s", what, list);
}

/* A NULL text.ptr is nil. */
static void answer_text(struct capability_server *server, struct str text)
{
    struct json reply = json_object(&server->arena);
    if (text.ptr) {
        redaction_add_secret(&server->given, &server->arena, text);
        script_add_bytes(reply, "value", text);
    }
    script_answer(server->run, reply);
}

/* What the profile's test.SECTION[key] says, or NULL. */
static const struct doc_node *mock_entry(struct capability_server *server, const char *section,
                                         const char *verb, const char *key)
{
    buf_printf(server->mock, "%s %s\n", verb, key);
    return doc_get(doc_get(&server->profile->test, section), key);
}

static void answer_mock(struct capability_server *server, const char *section, const char *verb,
                        const char *key, const char *fallback)
{
    const struct doc_node *entry = mock_entry(server, section, verb, key);
    bool scripted = doc_get(&server->profile->test, section);
    answer_text(server, entry ? entry->text : str_from(scripted ? NULL : fallback));
}

static void serve_env(struct capability_server *server, struct str name)
{
    const struct profile *profile = server->profile;
    bool declared = texts_have(profile->capabilities.env, name);
    FOR_EACH(credential, profile->credentials)
        declared |= texts_have(credential->env_vars, name);
    if (!declared) {
        refuse_undeclared(server, "env", name.ptr);
    } else if (server->mock) {
        answer_mock(server, "env", "reads the variable", name.ptr, NULL);
    } else {
        struct str value = str_from(getenv(name.ptr));
        answer_text(server, str_trim(value).len ? value : (struct str){0});
    }
}

static void serve_file(struct capability_server *server, struct str name)
{
    if (!texts_have(server->profile->capabilities.files, name)) {
        refuse_undeclared(server, "files", name.ptr);
        return;
    }
    if (server->mock) {
        answer_mock(server, "files", "reads the file", name.ptr, NULL);
        return;
    }
    const char *home = str_consume(&name, STR("~")) ? paths_user_home() : "";
    AUTO_BUF struct buf content = {.secret = true};
    struct err err;
    if (home && file_read(arena_printf(&server->arena, "%s%s", home, name.ptr), PROFILE_BYTES_MAX,
                          &content, &err))
        answer_text(server, buf_str(&content));
    else if (!home || errno == ENOENT)
        answer_text(server, (struct str){0});
    else
        script_refuse(server->run, "%s", err.text);
}

/* A declared "*" stands for one word that is not an option. */
static bool command_matches(const struct texts *declared, yyjson_val *words)
{
    if (declared->count != yyjson_arr_size(words))
        return false;
    for (size_t i = 0; i < declared->count; i++) {
        struct str word = json_str(yyjson_arr_get(words, i));
        bool is_operand = word.len && *word.ptr != '-' && !str_has(word, '\0');
        if (str_eq(declared->items[i], STR("*")) ? !is_operand : !str_eq(declared->items[i], word))
            return false;
    }
    return true;
}

static void serve_command(struct capability_server *server, yyjson_val *words)
{
    bool declared = false;
    FOR_EACH(command, server->profile->capabilities.commands)
        declared |= command_matches(command, words);
    char **argv = arena_alloc(&server->arena, yyjson_arr_size(words) + 1, sizeof *argv);
    AUTO_BUF struct buf line = {0}, output = {.secret = true};
    size_t i, count;
    yyjson_val *word;
    yyjson_arr_foreach(words, i, count, word) {
        argv[i] = (char *)json_str(word).ptr;
        buf_printf(&line, "%s%s", i ? " " : "", argv[i]);
    }
    if (!argv[0])
        script_refuse(server->run, "run takes a list of words, like {\"gh\", \"auth\", \"token\"}");
    else if (!declared)
        refuse_undeclared(server, "commands", buf_cstr(&line));
    else if (server->mock)
        answer_mock(server, "commands", "runs", buf_cstr(&line), MOCK_SECRET);
    else if (subprocess_run(argv, STR(""), PROFILE_BYTES_MAX, &output))
        answer_text(server, str_trim(buf_str(&output)));
    else
        answer_text(server, (struct str){0});
}

static bool is_own_endpoint(const struct profile *profile, const struct host *host, uint16_t port)
{
    FOR_EACH(endpoint, profile->endpoints) {
        bool bound = !profile->credentials.count, has_port = false;
        FOR_EACH(credential, profile->credentials)
            bound |= profile_binds(credential, endpoint);
        FOR_EACH(listed, endpoint->ports)
            has_port |= *listed == port;
        if (bound && has_port && endpoint->host.glob &&
            glob_match(endpoint->host.glob, host_str(host)))
            return true;
    }
    return false;
}

static bool may_reach(const struct profile *profile, const struct host *host, uint16_t port)
{
    FOR_EACH(entry, profile->capabilities.hosts) {
        struct host declared;
        uint16_t declared_port;
        struct err err;
        if (str_eq(*entry, STR(PROFILE_OWN_HOSTS))
                ? is_own_endpoint(profile, host, port)
                : host_parse_authority(*entry, 443, &declared, &declared_port, &err) &&
                      host_equal(&declared, host) && declared_port == port)
            return true;
    }
    return false;
}

static void responded(void *owner, const struct http_client_response *response, const char *error)
{
    struct capability_server *server = owner;
    server->request = NULL;
    if (!response) {
        script_refuse(server->run, "%s", error);
        return;
    }
    struct json reply = json_object(&server->arena), value = json_add_object(reply, "value");
    json_add_int(value, "status", response->status);
    script_add_bytes(value, "body", response->body);
    redaction_add_document(&server->given, &server->arena, response->body);
    struct json headers = json_add_object(value, "headers");
    for (size_t i = 0; i < response->field_count; i++) {
        script_add_bytes(headers, arena_lower(&server->arena, response->fields[i].name),
                         response->fields[i].value);
        redaction_add_document(&server->given, &server->arena, response->fields[i].value);
    }
    script_answer(server->run, reply);
}

static void respond_as_mock(struct capability_server *server, const char *method, const char *url)
{
    const struct doc_node *entry = mock_entry(server, "responses", *method ? method : "GET", url);
    const struct doc_node *status = doc_get(entry, "status"), *body = doc_get(entry, "body");
    uint64_t code = 200;
    if (status && !str_to_u64(status->text, 999, &code))
        script_refuse(server->run, "the status in test.responses is not a number; correct it");
    else
        responded(server,
                  &(struct http_client_response){.status = (unsigned)code,
                                                 .body = body ? body->text : STR(MOCK_BODY)},
                  NULL);
}

static void send_request(struct capability_server *server, yyjson_val *value,
                         const struct host *host)
{
    yyjson_val *headers = yyjson_obj_get(value, "headers"), *name, *text;
    struct http_field *fields =
        arena_alloc(&server->arena, yyjson_obj_size(headers), sizeof *fields);
    size_t i, count;
    yyjson_obj_foreach(headers, i, count, name, text)
        fields[i] = (struct http_field){json_str(name), json_str(text)};
    struct http_client_request request = {
        .method = json_str(yyjson_obj_get(value, "method")),
        .url = json_str(yyjson_obj_get(value, "url")),
        .fields = fields,
        .field_count = count,
        .body = json_str(yyjson_obj_get(value, "body")),
        .via = host_is_door(host) ? STR("localhost") : host_str(host),
        .may_dial = profile_may_dial,
    };
    server->request = http_client_start(server->client, &request, responded, server);
}

static void serve_https(struct capability_server *server, yyjson_val *value)
{
    struct str text = json_str(yyjson_obj_get(value, "url"));
    struct url url;
    struct host host;
    struct err err;
    if (!url_parse(text, &url, &err) || !host_parse(url.host, &host, &err))
        script_refuse(server->run, "%s", err.text);
    else if (!may_reach(server->profile, &host, url.port))
        refuse_undeclared(server, "hosts",
                          arena_printf(&server->arena, "%s:%u", host.name, url.port));
    else if (server->mock)
        respond_as_mock(server, json_get_text(value, "method"), text.ptr);
    else
        send_request(server, value, &host);
}

void capability_serve(void *owner, struct script_run *run, const char *name, yyjson_val *value)
{
    struct capability_server *server = owner;
    server->run = run;
    if (strcmp(name, "env") == 0)
        serve_env(server, json_str(value));
    else if (strcmp(name, "read") == 0)
        serve_file(server, json_str(value));
    else if (strcmp(name, "run") == 0)
        serve_command(server, value);
    else
        serve_https(server, value);
}
