#include "drivers/engine/client.h"

#include "base/file.h"
#include "base/loop.h"

#include <sys/socket.h>

#define FIRST_VERSION "1.41"
#define TOO_OLD "Minimum supported API version is "

/* A first start may have to copy the whole image. */
enum { PATIENCE_MS = 10 * 60 * 1000, PING_PATIENCE_MS = 20000, LONGEST_ANSWER = 8 << 20 };

void engine_close(struct engine *engine)
{
    http_reply_close(&engine->reply);
}

static bool check(const struct engine *engine, enum http_read outcome, struct err *err)
{
    const char *name = engine->kind->name;
    if (outcome == HTTP_READ_DONE)
        return true;
    if (outcome == HTTP_READ_FAILED)
        return fail_prefix(err, "%s does not speak the Engine API", name);
    return fail(err, "%s %s; see whether '%s info' works", name,
                outcome == HTTP_READ_LATE ? "does not answer" : "hung up", name);
}

static enum http_read ask(struct engine *engine, const char *method, const char *path,
                          struct str body, struct err *err)
{
    bool is_ping = strcmp(path, "/_ping") == 0;
    engine->reply.deadline = clock_monotonic_ms() + (is_ping ? PING_PATIENCE_MS : PATIENCE_MS);
    AUTO_BUF struct buf request = {.secret = true};
    buf_printf(&request,
               "%s /v%s%s HTTP/1.1\r\nHost: engine\r\nConnection: close\r\n"
               "Content-Type: application/%s\r\nContent-Length: %zu\r\n",
               method, engine->version ? engine->version : FIRST_VERSION, path,
               body.len && !body.ptr[0] ? "x-tar" : "json", body.len);
    if (engine->login.len)
        buf_printf(&request, "X-Registry-Auth: %.*s\r\n", STR_ARG(engine->login));
    buf_add(&request, STR("\r\n"));
    buf_add(&request, body);
    if (send(engine->reply.fd, request.ptr, request.len, MSG_NOSIGNAL) != (ssize_t)request.len)
        return HTTP_READ_RESET;

    const struct http_head *head;
    enum http_read outcome = http_reply_head(&engine->reply, &head, err);
    if (outcome == HTTP_READ_DONE) {
        engine->status = head->status;
        engine->is_podman |= http_find(&head->fields, STR("Libpod-Api-Version")) != NULL;
    }
    return outcome;
}

static bool read_body(struct engine *engine, struct err *err)
{
    struct err not_json;
    if (!check(engine, http_reply_body(&engine->reply, LONGEST_ANSWER, err), err))
        return false;
    if (!json_parse(engine->arena, buf_str(&engine->reply.body), &engine->json, &not_json))
        engine->json = NULL;
    return true;
}

static bool begin_once(struct engine *engine, const char *method, const char *path, struct str body,
                       struct err *err)
{
    engine->status = 0;
    engine->json = NULL;
    /* A service that ends when it is idle may do so with our request unread. */
    enum http_read outcome = HTTP_READ_RESET;
    for (int attempt = 0; attempt < 2 && outcome == HTTP_READ_RESET; attempt++) {
        engine_close(engine);
        engine->reply.fd = engine_connect(engine, err);
        if (engine->reply.fd < 0)
            return false;
        outcome = ask(engine, method, path, body, err);
    }
    if (!check(engine, outcome, err))
        return false;
    if (engine->status / 100 == 2)
        return true;
    if (!read_body(engine, err))
        return false;
    struct str message = str_trim(engine->json ? json_str(yyjson_obj_get(engine->json, "message"))
                                               : buf_str(&engine->reply.body));
    return fail(err, "%s says: %.*s", engine->kind->name, STR_ARG(str_head(message, 600)));
}

/* Docker drops old versions of the API. The oldest that it has left is the nearest to ours. */
static bool move_to_oldest_version(struct engine *engine)
{
    const char *named = strstr(json_get_text(engine->json, "message"), TOO_OLD);
    if (engine->status != 400 || engine->version || !named)
        return false;
    named += strlen(TOO_OLD);
    engine->version = arena_cstr(engine->arena, (struct str){named, strspn(named, "0123456789.")});
    return true;
}

bool engine_begin(struct engine *engine, const char *method, const char *path, struct str body,
                  struct err *err)
{
    return begin_once(engine, method, path, body, err) ||
           (move_to_oldest_version(engine) && begin_once(engine, method, path, body, err));
}

bool engine_call(struct engine *engine, const char *method, const char *path, struct str body,
                 struct err *err)
{
    return engine_begin(engine, method, path, body, err) && read_body(engine, err);
}

bool engine_next(struct engine *engine, struct arena *scratch, struct err *err)
{
    struct str line;
    engine->json = NULL;
    engine->reply.deadline = clock_monotonic_ms() + PATIENCE_MS;
    if (!check(engine, http_reply_line(&engine->reply, LONGEST_ANSWER, &line, err), err))
        return false;
    if (!line.ptr)
        return true;
    if (!json_parse(scratch, line, &engine->json, err))
        return check(engine, HTTP_READ_FAILED, err);
    const char *error = json_get_text(yyjson_obj_get(engine->json, "errorDetail"), "message");
    if (!error[0])
        error = json_get_text(engine->json, "error");
    return !error[0] || fail(err, "%s says: %.600s", engine->kind->name, error);
}
