#include "gateway/status.h"

#include "gateway/home.h"

#include <unistd.h>

static bool get_status(struct request *request)
{
    if (!request_check(request))
        return false;
    json_add_text(request->reply, "gateway", "local");
    json_add_text(
        request->reply, "server",
        arena_printf(&request->arena, "unix://%s/" GATEWAY_SOCKET, request->gateway->state));
    json_add_text(request->reply, "status", "connected");
    json_add_text(request->reply, "authentication", "peer uid");
    json_add_text(request->reply, "version", ULTARI_VERSION);
    json_add_int(request->reply, "pid", getpid());
    return true;
}

static bool stop(struct request *request)
{
    if (!request_check(request))
        return false;
    gateway_stop(request->gateway);
    return true;
}

const struct feature feature_status = {
    .routes =
        (const struct route[]){
            {"GET", "/v1/status", get_status},
            {"POST", "/v1/gateway/stop", stop},
            {0},
        },
};
