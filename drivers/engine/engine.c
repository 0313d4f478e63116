/* The Docker and Podman drivers (docs/drivers.md). The engine supplies the image, the limits and
 * the outer namespaces; the tree is the one that bwrap would get. This is the supervisor's side. */
#include "drivers/keeper/custody.h"

#include "base/file.h"
#include "drivers/engine/attendant.h"
#include "drivers/engine/container.h"
#include "drivers/engine/graft.h"
#include "drivers/engine/images.h"
#include "drivers/handover.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct engine_kind docker = {
    .name = "docker",
    .variable = "DOCKER_HOST",
    .socket = "docker.sock",
    .remedy = "install Docker, as with 'apt install docker.io', and start it",
};

static const struct engine_kind podman = {
    .name = "podman",
    .variable = "CONTAINER_HOST",
    .socket = "podman/podman.sock",
    .starts_on_demand = true,
    .remedy = "install Podman, as with 'apt install podman'",
};

/* A container whose entry waits for its tree. */
struct prepared {
    int attendant;
    int fds[ATTENDANT_FD_COUNT];
    uint32_t stand_in;
};

static bool probe(const struct engine_kind *kind, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_ENGINE struct engine engine = ENGINE(kind, &arena);
    struct err why; /* the caller's stays empty after a step that another made good */
    if (!engine_call(&engine, "GET", "/_ping", STR(""), &why))
        return fail(err, "%s", why.text);
    container_reconcile(&engine);
    return landlock_check(err);
}

static bool find_image(const struct engine_kind *kind, struct arena *arena, const char *name,
                       bool fetch, struct image *out, struct err *err)
{
    AUTO_ENGINE struct engine engine = ENGINE(kind, arena);
    struct err why;
    return engine_find_image(&engine, name, fetch, out, &why) || fail(err, "%s", why.text);
}

static bool prepare(const struct engine_kind *kind, struct spec_request *request,
                    struct arena *arena, struct sandbox *box, struct err *err)
{
    int ends[2];
    if (!landlock_check(err))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot start a container");
    /* It is nobody's child, so that it can outlast whoever would wait for it. */
    pid_t child = fork();
    if (child == 0 && fork() == 0)
        attendant_run(kind, request, ends[1]);
    if (child == 0)
        _exit(EXIT_SUCCESS);
    fd_close(&ends[1]);
    if (child > 0)
        waitpid(child, NULL, 0);

    AUTO_CLOSE int attendant = ends[0];
    struct prepared *prepared = ARENA_NEW(arena, struct prepared);
    if (!handover_receive(attendant, &(char){0}, 1, prepared->fds, ATTENDANT_FD_COUNT, err))
        return false;
    prepared->attendant = fd_take(&attendant);
    prepared->stand_in = container_stand_in(request);
    box->prepared = prepared;
    request->as_caller = request->workdir && geteuid() != 0;
    if (request->image) {
        struct image *running = ARENA_NEW(arena, struct image);
        *running = *request->image;
        running->root = arena_cstr(arena, str_from(fd_name(prepared->fds[ATTENDANT_ROOT]).text));
        request->image = running;
    }
    return true;
}

static bool start(const struct spec *spec, struct sandbox *box, struct err *err)
{
    struct prepared *prepared = box->prepared;
    struct keeper_program program = {
        .fds = {prepared->attendant, prepared->fds[ATTENDANT_PROCESS],
                prepared->fds[ATTENDANT_ROOT]},
        .fd_count = 3,
    };
    struct spec contained = *spec;
    contained.limits = (struct spec_limits){0};
    contained.stand_in = prepared->stand_in;
    if (spec->image_root)
        contained.image_mount = prepared->fds[ATTENDANT_ROOT];
    bool started = custody_start(&contained, &program, box, err);
    if (started && spec->limits.memory_bytes)
        box->memory_events = graft_open_memory_events(prepared->fds[ATTENDANT_CGROUPS]);
    fd_close(&prepared->attendant);
    for (size_t i = 0; i < ATTENDANT_FD_COUNT; i++)
        fd_close(&prepared->fds[i]);
    return started;
}

/* The container is no descendant of its keeper, and must not go on unguarded. */
static bool collect(struct sandbox *box)
{
    bool kept = custody_collect(box);
    if (!kept && box->process > 0)
        shutdown(box->channel, SHUT_WR);
    return kept;
}

static bool probe_docker(const struct settings *settings, struct err *err)
{
    (void)settings;
    return probe(&docker, err);
}

static bool probe_podman(const struct settings *settings, struct err *err)
{
    (void)settings;
    return probe(&podman, err);
}

static bool find_in_docker(struct arena *arena, const char *name, bool fetch, struct image *out,
                           struct err *err)
{
    return find_image(&docker, arena, name, fetch, out, err);
}

static bool find_in_podman(struct arena *arena, const char *name, bool fetch, struct image *out,
                           struct err *err)
{
    return find_image(&podman, arena, name, fetch, out, err);
}

static bool prepare_docker(struct spec_request *request, struct arena *arena, struct sandbox *box,
                           struct err *err)
{
    return prepare(&docker, request, arena, box, err);
}

static bool prepare_podman(struct spec_request *request, struct arena *arena, struct sandbox *box,
                           struct err *err)
{
    return prepare(&podman, request, arena, box, err);
}

#define ENGINE_DRIVER(kind) \
    { \
        .name = #kind, .is_engine = true, .probe = probe_##kind, .prepare = prepare_##kind, \
        .find_image = find_in_##kind, .start = start, .collect = collect, \
        .add_late_files = custody_add_late_files, .memory_kills = custody_memory_kills, \
        .stop = custody_stop, .end = custody_end, \
    }

const struct driver driver_docker = ENGINE_DRIVER(docker);
const struct driver driver_podman = ENGINE_DRIVER(podman);
