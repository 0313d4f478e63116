#include "gateway/sandboxes_launch.h"

#include "base/file.h"
#include "gateway/own_child.h"
#include "gateway/revisions.h"
#include "gateway/sandboxes_folder.h"
#include "gateway/sandboxes_link.h"
#include "gateway/settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

struct launch {
    struct gateway *gateway;
    struct arena arena;
    const char *id, *token;
    pid_t child;
    struct watch complaints; /* the child's stderr, which ends when it does */
    struct buf said;
};

static void conclude(struct launch *launch, const char *failure)
{
    link_launched(launch->id, launch->token, failure);
    buf_free(&launch->said);
    arena_free(&launch->arena);
    free(launch);
}

static void on_client_gone(void *launch)
{
    conclude(launch, NULL);
}

static void on_complaint(struct watch *watch, uint32_t events)
{
    (void)events;
    struct launch *launch = CONTAINER_OF(watch, struct launch, complaints);
    ssize_t count = read(watch->fd, buf_reserve(&launch->said, BUFSIZ), BUFSIZ);
    if (count > 0) {
        launch->said.len += (size_t)count;
        return;
    }
    loop_close(&launch->gateway->loop, watch);
    waitpid(launch->child, NULL, 0);
    struct str said = str_trim(buf_str(&launch->said));
    str_consume(&said, STR("ultari: "));
    conclude(launch, said.len ? arena_cstr(&launch->arena, said) : NULL);
}

static bool start_child(struct launch *launch, struct json ticket, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    json_write(&text, ticket);
    int ends[2] = {-1, -1};
    bool started = pipe2(ends, O_CLOEXEC) == 0 &&
                   loop_watch(&launch->gateway->loop, &launch->complaints, ends[0], EPOLLIN) &&
                   own_child_start("launch", buf_str(&text), -1, ends[1], &launch->child);
    fd_close(&ends[1]);
    if (started)
        return true;
    err_set_errno(err, "cannot launch the sandbox");
    loop_unwatch(&launch->gateway->loop, &launch->complaints);
    fd_close(&ends[0]);
    return false;
}

static bool write_ticket(struct request *request, const struct sandbox_record *record,
                         struct json ticket)
{
    struct effective_policy policy;
    struct settings settings;
    if (!revisions_effective(request->gateway, &request->arena, record->id, &policy,
                             &request->err) ||
        !settings_load(request->gateway->db, &request->arena, record->id, &settings, &request->err))
        return false;
    struct json values = json_add_object(ticket, "settings");
    for (enum setting each = 0; each < SETTING_COUNT; each++)
        json_add_text(values, setting_kinds[each].key, settings.values[each]);
    json_add_text(ticket, "id", record->id);
    json_add_text(ticket, "name", record->name);
    json_add_text(ticket, "token", record->token);
    json_add_str(ticket, "policy", policy.text);
    json_add_text(ticket, "policy_source", policy.is_global ? "global" : "sandbox");
    sandbox_spec_write(&record->spec, json_add_object(ticket, "spec"));
    return true;
}

bool sandbox_launch(struct request *request, const struct sandbox_record *record,
                    enum launcher launcher)
{
    struct launch *launch = NEW(struct launch);
    *launch = (struct launch){.gateway = request->gateway, .complaints.ready = on_complaint};
    launch->id = arena_cstr(&launch->arena, str_from(record->id));
    launch->token = arena_cstr(&launch->arena, str_from(record->token));
    link_expect(request->gateway, record);

    struct json ticket = json_object(&request->arena);
    if (!folder_create(record, &request->err) || !write_ticket(request, record, ticket) ||
        (launcher == LAUNCHER_GATEWAY && !start_child(launch, ticket, &request->err))) {
        conclude(launch, request->err.text);
        return false;
    }
    if (launcher == LAUNCHER_GATEWAY) {
        link_await(record->id, request, LINK_UNTIL_READY);
    } else {
        request_stream(request, on_client_gone, launch);
        request_emit(request, ticket);
    }
    return true;
}
