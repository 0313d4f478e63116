#include "plugins/script.h"

#include "base/file.h"
#include "base/passed_fds.h"
#include "net/socket.h"
#include "plugins/message.h"

#include <sys/socket.h>

enum { MOST_CAPABILITY_USES = 100 };

struct script_run {
    struct loop *loop;
    script_done *done;
    void *owner;
    void (*serve)(void *server, struct script_run *run, const char *name, yyjson_val *value);
    void *server;
    struct arena arena;
    const char *file;
    const char **capabilities;
    size_t capability_count, uses;

    struct stream *stream;
    size_t seen; /* input with no newline in it */
    bool serving;
    struct task resume;
    struct timer deadline;
    struct err err; /* for the deadline to report */
};

void script_add_bytes(struct json parent, const char *key, struct str bytes)
{
    yyjson_mut_val *value = yyjson_mut_strncpy(parent.doc, bytes.len ? bytes.ptr : "", bytes.len);
    if (key)
        yyjson_mut_obj_add(parent.value, yyjson_mut_strcpy(parent.doc, key), value);
    else
        yyjson_mut_arr_append(parent.value, value);
}

void script_cancel(struct script_run *run)
{
    if (!run)
        return;
    timer_stop(run->loop, &run->deadline);
    task_cancel(run->loop, &run->resume);
    stream_abort(run->stream);
    arena_wipe(&run->arena);
    free(run);
}

static void fail_run(struct script_run *run, int64_t line, const char *cause)
{
    const char *place = line > 0 ? arena_printf(&run->arena, ":%jd", (intmax_t)line) : "";
    run->done(run->owner, NULL, arena_printf(&run->arena, "%s%s: %s", run->file, place, cause));
    script_cancel(run);
}

static void deadline_passed(struct timer *timer)
{
    struct script_run *run = CONTAINER_OF(timer, struct script_run, deadline);
    fail_run(run, 0, run->err.text);
}

static void send_message(struct script_run *run, struct json message)
{
    AUTO_BUF struct buf line = {.secret = true};
    message_write(&line, message);
    stream_write_secret(run->stream, buf_str(&line));
    task_defer(run->loop, &run->resume);
}

void script_answer(struct script_run *run, struct json reply)
{
    run->serving = false;
    send_message(run, reply);
}

void script_refuse(struct script_run *run, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    struct json reply = json_object(&run->arena);
    json_add_str(reply, "error", buf_str(&text));
    script_answer(run, reply);
}

static void serve_capability(struct script_run *run, const char *name, yyjson_val *value)
{
    size_t i = 0;
    while (i < run->capability_count && strcmp(run->capabilities[i], name) != 0)
        i++;
    if (i == run->capability_count || ++run->uses > MOST_CAPABILITY_USES) {
        fail_run(run, 0, "the script used its capabilities too often");
        return;
    }
    run->serving = true;
    run->serve(run->server, run, run->capabilities[i], value);
}

static void handle(struct script_run *run, yyjson_val *message)
{
    struct script_result result = {yyjson_obj_get(message, "values"),
                                   yyjson_obj_get(message, "functions"),
                                   yyjson_obj_get(message, "lines")};
    if (yyjson_obj_get(message, "capability")) {
        serve_capability(run, json_get_text(message, "capability"),
                         yyjson_obj_get(message, "value"));
    } else if (yyjson_is_arr(result.values)) {
        run->done(run->owner, &result, NULL);
        script_cancel(run);
    } else {
        fail_run(run, json_get_int(message, "line"), json_get_text(message, "error"));
    }
}

static void readable(void *owner)
{
    struct script_run *run = owner;
    if (run->serving)
        return;
    struct str input;
    enum stream_status status;
    while ((status = stream_read_more(run->stream, run->seen, &input)) == STREAM_OK) {
        size_t end = run->seen + str_find(str_skip(input, run->seen), '\n');
        run->seen = end;
        if (end == input.len && end <= SCRIPT_MESSAGE_MAX)
            continue;
        yyjson_val *message;
        struct err err;
        if (end > SCRIPT_MESSAGE_MAX ||
            !message_read(&run->arena, str_head(input, end), &message, &err)) {
            fail_run(run, 0, "what the script gave is too large; return less");
            return;
        }
        explicit_bzero((char *)input.ptr, end);
        stream_consume(run->stream, end + 1);
        run->seen = 0;
        handle(run, message);
        return;
    }
    if (status != STREAM_AGAIN)
        fail_run(run, 0, "the script's process ended without an answer");
}

static void resume(struct task *task)
{
    readable(CONTAINER_OF(task, struct script_run, resume));
}

static bool connect_worker(struct script_run *run, int host, struct err *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(err, "cannot start the script");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    if (passed_fds_send(host, STR("!"), &theirs, 1) < 0)
        return fail_errno(err, "the Lua host is busy or has gone");
    run->stream = socket_stream(run->loop, fd_take(&ours), err);
    return run->stream;
}

static void send_call(struct script_run *run, const struct script_call *call)
{
    struct json message = json_object(&run->arena);
    script_add_bytes(message, "source", call->source);
    json_add_text(message, "function", call->function);
    json_add_texts(message, "capabilities", call->capabilities);
    /* A value can be in one container only, so the argument's own head stays as it is. */
    yyjson_mut_val argument;
    if (call->argument.value) {
        argument = *call->argument.value;
        yyjson_mut_obj_add_val(message.doc, message.value, "argument", &argument);
    }
    stream_on_ready(run->stream, readable, run);
    send_message(run, message);
}

struct script_run *script_start(struct loop *loop, int host, const struct script_call *call,
                                script_done *done, void *owner)
{
    struct script_run *run = NEW(struct script_run);
    *run = (struct script_run){loop,
                               done,
                               owner,
                               call->serve,
                               call->server,
                               .resume.run = resume,
                               .deadline.fire = deadline_passed};
    run->file = arena_cstr(&run->arena, str_from(call->file));
    for (size_t i = 0; i < cstr_list_count(call->capabilities); i++)
        *ARENA_PUSH(&run->arena, run->capabilities, run->capability_count) =
            arena_cstr(&run->arena, str_from(call->capabilities[i]));

    unsigned wait_ms = 0;
    if (call->source.len > SCRIPT_SOURCE_MAX) {
        err_set(&run->err, "larger than %d MiB; shorten the script", SCRIPT_SOURCE_MAX >> 20);
    } else if (connect_worker(run, host, &run->err)) {
        wait_ms = call->wait_ms ? call->wait_ms : SCRIPT_WAIT_MS;
        err_set(&run->err, "the script did not finish in %u ms", wait_ms);
        send_call(run, call);
    }
    timer_start(loop, &run->deadline, wait_ms);
    return run;
}

struct waiter {
    struct loop loop;
    struct arena *arena;
    struct script_result *out;
    struct err *err;
    bool ok;
};

static void wake(void *owner, const struct script_result *result, const char *error)
{
    struct waiter *waiter = owner;
    loop_stop(&waiter->loop);
    waiter->ok = result || fail(waiter->err, "%s", error);
    if (result)
        *waiter->out = (struct script_result){json_copy(waiter->arena, result->values),
                                              json_copy(waiter->arena, result->functions),
                                              json_copy(waiter->arena, result->lines)};
}

bool script_wait(struct arena *arena, int *host, const struct script_call *call,
                 struct script_result *out, struct err *err)
{
    struct waiter waiter = {.arena = arena, .out = out, .err = err};
    if ((*host < 0 && !script_host_start(host, err)) || !loop_init(&waiter.loop, err))
        return false;
    script_start(&waiter.loop, *host, call, wake, &waiter);
    loop_run(&waiter.loop);
    loop_drain(&waiter.loop);
    loop_free(&waiter.loop);
    return waiter.ok;
}
