#include "gateway/sandboxes_folder.h"

#include "base/file.h"
#include "base/listing.h"
#include "base/paths.h"
#include "base/remove_tree.h"
#include "base/worker.h"
#include "drivers/kubernetes/lease.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

struct disposal {
    struct work work;
    char *name; /* in the trash */
    struct request *request;
    bool removed;
    struct err err;
};

static struct {
    struct gateway *gateway;
    char *path;
    int folder;
    struct worker worker;
    atomic_bool cancel;
} trash;

int folder_open(const char *name)
{
    struct err ignored;
    return paths_open_sandbox(name, &ignored);
}

bool folder_create(const struct sandbox_record *record, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path;
    return paths_sandbox(&arena, record->name, &path, err) &&
           dir_create(record->spec.transient ? path
                                             : arena_printf(&arena, "%s/" SANDBOX_FILES, path),
                      0700, err);
}

bool folder_is_locked(const char *name)
{
    AUTO_CLOSE int folder = folder_open(name);
    if (folder < 0)
        return errno != ENOENT && errno != ENOTDIR;
    return flock(folder, LOCK_SH | LOCK_NB) < 0;
}

bool folder_has_files(const char *name)
{
    AUTO_CLOSE int folder = folder_open(name);
    AUTO_BUF struct buf path = {0};
    if (folder < 0)
        return errno != ENOENT;
    buf_printf(&path, "%s/" SANDBOX_FILES, fd_name(folder).text);
    DIR *files = opendir(buf_cstr(&path));
    if (!files)
        return errno != ENOENT;
    unsigned entries = 0;
    while (entries <= 2 && readdir(files))
        entries++;
    closedir(files);
    return entries > 2; /* besides . and .. */
}

/* The trash */

static void remove_files(struct work *work)
{
    struct disposal *disposal = CONTAINER_OF(work, struct disposal, work);
    disposal->removed =
        lease_release_claim(trash.gateway->state, trash.folder, disposal->name, &disposal->err) &&
        remove_tree(trash.folder, disposal->name, &trash.cancel, &disposal->err);
}

static void on_removed(struct work *work)
{
    struct disposal *disposal = CONTAINER_OF(work, struct disposal, work);
    if (!disposal->removed && !trash.cancel) {
        err_prefix(&disposal->err, "the sandbox is deleted, but files are left in %s", trash.path);
        report("%s", disposal->err.text);
    }
    if (disposal->request) {
        disposal->request->err = disposal->err;
        request_finish(disposal->request, disposal->removed);
    }
    gateway_release(trash.gateway);
    free(disposal->name);
    free(disposal);
}

static void on_client_gone(void *owner)
{
    ((struct disposal *)owner)->request = NULL;
}

static void dispose(const char *name, struct request *request)
{
    struct disposal *disposal = NEW(struct disposal);
    disposal->work = (struct work){.run = remove_files, .done = on_removed};
    disposal->name = mem_cstr(str_from(name));
    disposal->request = request;
    if (request)
        request_defer(request, on_client_gone, disposal);
    gateway_hold(trash.gateway);
    worker_submit(&trash.worker, &disposal->work);
}

static bool discard_folder(const struct sandbox_record *record, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path;
    if (!paths_sandbox(&arena, record->name, &path, err))
        return false;
    if (renameat(AT_FDCWD, path, trash.folder, record->id) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot move %s to %s", path, trash.path);
    return record->spec.transient || fsync(trash.folder) == 0 ||
           fail_errno(err, "cannot write %s", trash.path);
}

bool sandbox_erase(struct gateway *gateway, struct sandbox_record *record, struct request *request,
                   struct err *err)
{
    /* So that the next gateway completes it. A run has no files that could be half gone. */
    bool marked =
        record->spec.transient || record->status.phase == PHASE_DELETING ||
        sandbox_set_status(gateway, record, (struct sandbox_status){.phase = PHASE_DELETING}, err);
    if (!marked || !discard_folder(record, err))
        return false;
    bool forgotten = sandbox_forget(gateway, record, err);
    dispose(record->id, forgotten ? request : NULL);
    return forgotten;
}

bool folders_start(struct gateway *gateway, struct err *err)
{
    struct buf path = {0};
    buf_printf(&path, "%s/trash", gateway->state);
    trash.gateway = gateway;
    trash.path = buf_cstr(&path);
    if (!dir_create(trash.path, 0700, err) || !worker_init(&trash.worker, &gateway->loop, err))
        return false;
    trash.folder = open(trash.path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (trash.folder < 0)
        return fail_errno(err, "cannot open %s", trash.path);
    AUTO_ARENA struct arena arena = {0};
    for (const char *const *leftover = folder_names(&arena, trash.path); *leftover; leftover++)
        dispose(*leftover, NULL);
    return true;
}

void folders_stop(void)
{
    trash.cancel = true;
    worker_free(&trash.worker);
    fd_close(&trash.folder);
    free(trash.path);
}
