#include "drivers/engine/container.h"

#include "base/file.h"
#include "base/listing.h"
#include "base/loop.h"
#include "base/random.h"
#include "base/unix_socket.h"
#include "drivers/engine/images.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_PREFIX "ultari-"

enum { LOOK_AGAIN_MS = 250, REMOVAL_MS = 30000, REMOVAL_PAUSE_US = 5000 };

static const char *file_of(const struct container *container, const char *suffix)
{
    return arena_printf(container->engine->arena, "%s/%s%s", container->folder, container->name,
                        suffix);
}

static bool call(struct container *container, const char *method, const char *suffix,
                 struct err *err)
{
    struct engine *engine = container->engine;
    const char *path = arena_printf(engine->arena, "/containers/%s%s", container->name, suffix);
    return engine_call(engine, method, path, STR(""), err);
}

/* A sweep may remove the file between its making and its locking. */
static bool take_lease(struct container *container, struct err *err)
{
    container->folder = engine_folder(container->engine, err);
    if (!container->folder)
        return false;
    uint64_t tag;
    random_fill(&tag, sizeof tag);
    container->name = arena_printf(container->engine->arena, NAME_PREFIX "%016jx", (uintmax_t)tag);
    for (struct stat st = {0}; !st.st_nlink;) {
        fd_close(&container->lease);
        container->lease = open(file_of(container, ""), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (container->lease < 0 || flock(container->lease, LOCK_EX) < 0 ||
            fstat(container->lease, &st) < 0)
            return fail_errno(err, "cannot write in %s", container->folder);
    }
    return true;
}

/* The folder keeps other users out; the container's user may be any. */
static int listen_for_entry(const struct container *container, struct err *err)
{
    const char *name = arena_printf(container->engine->arena, "%s.socket", container->name);
    AUTO_CLOSE int folder = open(container->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int listener = folder < 0 ? -1 : unix_listen(folder, name);
    if (listener >= 0 && fchmodat(folder, name, 0666, 0) == 0)
        return fd_take(&listener);
    err_set_errno(err, "cannot make a socket in %s", container->folder);
    return -1;
}

static bool post(struct container *container, struct str body, struct err *err)
{
    struct engine *engine = container->engine;
    const char *path = arena_printf(engine->arena, "/containers/create?name=%s", container->name);
    return engine_call(engine, "POST", path, body, err);
}

bool container_create_idle(struct container *container, const char *image, struct err *err)
{
    AUTO_BUF struct buf body = {0};
    if (!take_lease(container, err))
        return false;
    json_write(&body, container_describe_idle(container, image));
    return post(container, buf_str(&body), err);
}

static bool create(struct container *container, const struct spec_request *request, struct err *err)
{
    struct engine *engine = container->engine;
    AUTO_BUF struct buf body = {0};
    if (!container_describe(container, request, file_of(container, ".socket"), &body, err))
        return false;
    if (post(container, buf_str(&body), err))
        return true;
    return engine->status == 404 && !request->image && engine_make_empty_image(engine, err) &&
           post(container, buf_str(&body), err);
}

bool container_inspect(struct container *container, struct err *err)
{
    return call(container, "GET", "/json", err);
}

static bool is_running(struct container *container)
{
    struct err gone;
    return container_inspect(container, &gone) &&
           yyjson_is_true(
               yyjson_obj_get(yyjson_obj_get(container->engine->json, "State"), "Running"));
}

static int accept_entry(struct container *container, int listener, struct err *err)
{
    struct pollfd arrival = {.fd = listener, .events = POLLIN};
    while (poll(&arrival, 1, LOOK_AGAIN_MS) <= 0 && is_running(container))
        continue;
    int entry = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (entry < 0)
        err_set(err,
                "the container ended at once; %s must run on this host and see its files, and "
                "every user must be able to run Ultari's executable",
                container->engine->kind->name);
    return entry;
}

int container_start(struct container *container, const struct spec_request *request,
                    struct err *err)
{
    if (!take_lease(container, err))
        return -1;
    AUTO_CLOSE int listener = listen_for_entry(container, err);
    if (listener < 0)
        return -1;
    if (!create(container, request, err) || !call(container, "POST", "/start", err)) {
        err_prefix(err, "cannot start a container");
        return -1;
    }
    int entry = accept_entry(container, listener, err);
    unlink(file_of(container, ".socket"));
    return entry;
}

/* The engine removes a container that has ended by itself, and refuses to do so twice at once. */
static bool delete_container(struct container *container, struct err *err)
{
    uint64_t deadline = clock_monotonic_ms() + REMOVAL_MS;
    while (!call(container, "DELETE", "?force=1&v=1", err)) {
        unsigned status = container->engine->status;
        if (status == 404)
            break;
        if ((status != 409 && status != 500) || clock_monotonic_ms() > deadline)
            return fail_prefix(err, "cannot remove the container %s", container->name);
        usleep(REMOVAL_PAUSE_US);
    }
    return true;
}

bool container_remove(struct container *container, struct err *err)
{
    if (!container->name)
        return true;
    unlink(file_of(container, ".socket"));
    bool removed = delete_container(container, err);
    if (removed)
        unlink(file_of(container, ""));
    fd_close(&container->lease);
    return removed;
}

void container_reconcile(struct engine *engine)
{
    struct err ignored;
    const char *folder = engine_folder(engine, &ignored);
    if (!folder)
        return;
    for (const char *const *each = folder_names(engine->arena, folder); *each; each++) {
        struct str tag = str_from(*each);
        if (!str_consume(&tag, STR(NAME_PREFIX)) || !str_consists_of(tag, ""))
            continue;
        struct container lost = {engine, folder, *each, -1};
        lost.lease = open(file_of(&lost, ""), O_RDONLY | O_CLOEXEC);
        if (flock(lost.lease, LOCK_EX | LOCK_NB) == 0)
            (void)!container_remove(&lost, &ignored);
        fd_close(&lost.lease);
    }
}
