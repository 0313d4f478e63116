#include "gateway/changes.h"

struct listener {
    struct list_link link;
    struct request *request;
};

static struct list listeners;

static void announce(const char *event, const char *sandbox_id)
{
    LIST_EACH(listener, &listeners, struct listener, link) {
        AUTO_ARENA struct arena arena = {0};
        struct json line = json_object(&arena);
        json_add_text(line, "event", event);
        json_add_text(line, "sandbox_id", sandbox_id);
        request_emit(listener->request, line);
    }
}

static void on_reconfigure(struct gateway *gateway, const char *sandbox_id)
{
    (void)gateway;
    announce("configuration", sandbox_id);
}

static void on_phase(struct gateway *gateway, const char *sandbox_id, const char *name,
                     const char *phase)
{
    (void)gateway;
    (void)name;
    announce(phase ? "phase" : "deleted", sandbox_id);
}

static void forget(void *link)
{
    list_remove(&listeners, link);
}

static bool watch_changes(struct request *request)
{
    if (!request_check(request))
        return false;
    struct listener *listener = ARENA_NEW(&request->arena, struct listener);
    listener->request = request;
    list_append(&listeners, &listener->link);
    request_stream(request, forget, &listener->link);
    return true;
}

const struct feature feature_changes = {
    .routes = (const struct route[]){{"GET", "/v1/changes", watch_changes}, {0}},
    .reconfigure = on_reconfigure,
    .phase_changed = on_phase,
};
