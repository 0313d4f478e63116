/* The server and the client together, with features made for the test. */
#include "gateway/client.h"
#include "gateway/gateway.h"
#include "gateway/home.h"

#include "base/unix_socket.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

static struct request *waiting;
static int departures;

static void gone(void *owner)
{
    CHECK(owner == waiting);
    waiting = NULL;
    departures++;
}

static bool wait_for_news(struct request *request)
{
    bool stream = fields_switch(&request->query, "stream");
    if (!request_check(request))
        return false;
    waiting = request;
    (stream ? request_stream : request_defer)(request, gone, request);
    return true;
}

static bool count_waiting(struct request *request)
{
    json_add_int(request->reply, "waiting", waiting != NULL);
    json_add_int(request->reply, "departures", departures);
    return true;
}

static bool emit(struct request *request)
{
    uint64_t count = fields_number(&request->query, "count", 1, INT32_MAX);
    struct json line = json_object(&request->arena);
    json_add_copy(line, "news", request->body.object);
    while (count--)
        request_emit(waiting, line);
    return true;
}

static bool finish(struct request *request)
{
    const char *word = request_param(request, "word");
    json_add_text(waiting->reply, "word", word);
    request_finish(waiting, strcmp(word, "fail") != 0 || refuse(waiting, 409, "it failed"));
    waiting = NULL;
    return true;
}

static bool list_seven(struct request *request)
{
    struct page page = page_read(request, 5);
    if (!request_check(request))
        return false;
    struct json items = json_add_array(request->reply, "items");
    for (int64_t key = page.last + 1; key <= 7 && page_admit(&page, key); key++)
        json_add_int(items, NULL, key);
    page_finish(&page, request);
    return true;
}

static bool die(struct request *request)
{
    (void)request;
    _exit(EXIT_SUCCESS);
}

const struct feature *const gateway_features[] = {
    &(const struct feature){
        .routes =
            (const struct route[]){
                {"GET", "/wait", wait_for_news},
                {"GET", "/waiting", count_waiting},
                {"POST", "/emit", emit},
                {"POST", "/finish/{word}", finish},
                {"GET", "/seven", list_seven},
                {"POST", "/die", die},
                {0},
            },
    },
    NULL,
};

static struct arena arena;
static struct err err;
static struct api watcher = {.arena = &arena, .never_start = true};
static struct api api = {.arena = &arena, .never_start = true};
static pid_t server;

static void start(void)
{
    const char *state = check_tmpdir();
    setenv("ULTARI_HOME", state, 1);
    int folder = open(state, O_RDONLY | O_DIRECTORY);
    int listener = unix_listen(folder, GATEWAY_SOCKET);
    CHECK(listener >= 0 && flock(folder, LOCK_EX) == 0);
    server = fork();
    if (server == 0)
        exit(gateway_serve(state, folder, listener));
    close(folder);
    close(listener);
}

static void stop(void)
{
    int status;
    CHECK(kill(server, SIGTERM) == 0 && waitpid(server, &status, 0) == server);
    CHECK_INT(status, 0);
}

static yyjson_val *call(const char *method, const char *path)
{
    if (!api_call(&api, method, path, API_NO_BODY, &err))
        FAIL("%s: %s", path, err.text);
    return api.reply;
}

static void await_count(const char *name, int64_t count)
{
    while (json_get_int(call("GET", "/waiting"), name) != count)
        usleep(1000);
}

static void begin_waiting(const char *path)
{
    CHECK(api_send(&watcher, "GET", path, API_NO_BODY, &err));
    await_count("waiting", 1);
}

TEST(a_deferred_reply_arrives_and_parameters_stay_text)
{
    start();
    begin_waiting("/wait");
    call("POST", api_path(&api, "/finish/%s", "a/b?c %2F+\r\né"));
    CHECK(api_receive(&watcher, &err));
    CHECK_STR(json_get_text(watcher.reply, "word"), "a/b?c %2F+\r\né");

    begin_waiting("/wait");
    call("POST", "/finish/fail");
    CHECK(!api_receive(&watcher, &err));
    CHECK_STR(err.text, "it failed");
    CHECK_INT(watcher.status, 409);
    CHECK_STR(json_get_text(watcher.reply, "code"), "conflict");
    await_count("departures", 0);
    stop();
}

TEST(a_client_that_gives_up_is_noticed)
{
    start();
    watcher.timeout_ms = 20;
    begin_waiting("/wait");
    CHECK(!api_receive(&watcher, &err) && watcher.timed_out);
    api_close(&watcher);
    await_count("departures", 1);
    stop();
}

TEST(a_stop_answers_those_who_wait)
{
    start();
    begin_waiting("/wait");
    stop();
    CHECK(!api_receive(&watcher, &err));
    CHECK_INT(watcher.status, 503);
    CHECK(!api_call(&api, "GET", "/waiting", API_NO_BODY, &err) && api.absent);
}

TEST(a_stream_gives_its_lines_then_its_end)
{
    start();
    for (int fails = 0; fails <= 1; fails++) {
        CHECK(api_call(&watcher, "GET", "/wait?stream=true", API_NO_BODY, &err));
        call("POST", "/emit?count=20000");
        for (int i = 0; i < 20000; i++)
            CHECK(api_next(&watcher, &err) && yyjson_obj_get(watcher.reply, "news"));
        call("POST", fails ? "/finish/fail" : "/finish/well");
        CHECK_INT(api_next(&watcher, &err), !fails);
        CHECK(fails ? strcmp(err.text, "it failed") == 0 : !watcher.reply);
    }
    stop();
}

TEST(a_client_that_does_not_read_is_dropped_and_knows)
{
    start();
    CHECK(api_call(&watcher, "GET", "/wait?stream=true", API_NO_BODY, &err));
    struct json body = json_object(&arena);
    json_add_text(body, "text", arena_printf(&arena, "%100000s", ""));
    CHECK(api_call(&api, "POST", "/emit?count=200", body, &err));
    await_count("departures", 1);
    while (api_next(&watcher, &err))
        CHECK(watcher.reply);
    stop();
}

TEST(a_change_that_may_have_happened_is_not_sent_again)
{
    start();
    CHECK(!api_call(&api, "POST", "/die", API_NO_BODY, &err));
    CHECK_CONTAINS(err.text, "went away");
    CHECK(waitpid(server, NULL, 0) == server);
}

TEST(pages_cover_every_item_once)
{
    start();
    for (int size = 0; size <= 8; size++) {
        const char *token = NULL;
        int64_t next = 1;
        do {
            yyjson_val *reply = call("GET", api_path(&api, "/seven?page_size=%s&page_token=%s",
                                                     arena_printf(&arena, "%d", size), token));
            yyjson_val *items = yyjson_obj_get(reply, "items");
            CHECK_INT(yyjson_arr_size(items),
                      size_min(size ? (size_t)size : 5, (size_t)(8 - next)));
            for (size_t i = 0; i < yyjson_arr_size(items); i++)
                CHECK_INT(yyjson_get_sint(yyjson_arr_get(items, i)), next++);
            token = json_get_text(reply, "next_page_token");
            CHECK_INT(token[0] != '\0', next <= 7);
        } while (token[0]);
    }
    CHECK(!api_call(&api, "GET", "/seven?page_token=x", API_NO_BODY, &err));
    CHECK_INT(api.status, 400);
    stop();
}
