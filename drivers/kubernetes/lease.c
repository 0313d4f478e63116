#include "drivers/kubernetes/lease.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/pathname.h"
#include "base/paths.h"
#include "base/random.h"
#include "base/small_file.h"
#include "drivers/kubernetes/labels.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define IDENTITY_FILE "kubernetes/identity"
#define CLAIM_RECORD "kubernetes-claim"

enum { NAME_RANDOM_BYTES = 6, NAME_PART_MAX = 36, HOME_LENGTH = 32 };

const char *const lease_variables[] = {
    "PATH",
    "HOME",
    "USER",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "KUBECACHEDIR",
    "AWS_CONFIG_FILE",
    "AWS_DEFAULT_REGION",
    "AWS_PROFILE",
    "AWS_REGION",
    "AWS_ROLE_ARN",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_ACTIVE_CONFIG_NAME",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    NULL,
};

static const char *random_text(struct arena *arena, size_t size)
{
    char bytes[HOME_LENGTH];
    AUTO_BUF struct buf hex = {0};
    random_fill(bytes, size);
    buf_add_hex(&hex, bytes, size);
    return arena_cstr(arena, buf_str(&hex));
}

static bool sync_folder(const char *path)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 && fsync(folder) == 0;
}

/* ---- The state folder's identity ---- */

/* Of several that try at once, the first wins. */
static bool make_identity(struct arena *arena, const char *path)
{
    const char *draft = arena_printf(arena, "%s.%s", path, random_text(arena, NAME_RANDOM_BYTES));
    bool made = small_file_create(draft, 0600, str_from(random_text(arena, HOME_LENGTH))) &&
                (link(draft, path) == 0 || errno == EEXIST);
    int cause = errno;
    unlink(draft);
    errno = cause;
    return made && sync_folder(arena_cstr(arena, pathname_folder(str_from(path))));
}

bool lease_find_home(struct arena *arena, const char *state, const char **out, struct err *err)
{
    const char *path = arena_printf(arena, "%s/" IDENTITY_FILE, state);
    AUTO_BUF struct buf identity = {0};
    struct stat st;
    if ((access(path, F_OK) < 0 && !make_identity(arena, path)) || stat(path, &st) < 0 ||
        !small_file_read(AT_FDCWD, path, LEASE_RECORD_MAX, &identity))
        return fail_errno(err, "cannot keep this state folder's identity in %s", path);
    /* In a copy nobody holds the leases, and it would take the original's pods for orphans. */
    buf_add_u64(&identity, st.st_ino);
    *out = arena_printf(arena, "%.*s", HOME_LENGTH, digest_hex(buf_str(&identity)).text);
    return true;
}

/* ---- Records ---- */

static struct str write_record(struct arena *arena, const struct lease_record *record)
{
    struct json object = json_object(arena);
    json_add_text(object, record->of_claim ? "claim" : "pod", record->name);
    if (record->claim_was_made)
        json_add_bool(object, "made", true);
    json_add_text(object, "home", record->home);
    kube_where_write(object, &record->where);
    struct json environment = json_add_object(object, "environment");
    for (const char *const *name = lease_variables; *name; name++)
        if (getenv(*name))
            json_add_text(environment, *name, getenv(*name));
    return json_object_text(arena, json_freeze(object));
}

bool lease_parse(struct arena *arena, struct str text, struct lease_record *out)
{
    yyjson_val *object;
    if (!json_parse(arena, text, &object, &(struct err){""}))
        return false;
    *out = (struct lease_record){
        .of_claim = yyjson_obj_get(object, "claim") != NULL,
        .claim_was_made = yyjson_is_true(yyjson_obj_get(object, "made")),
        .home = json_get_text(object, "home"),
        .environment = yyjson_obj_get(object, "environment"),
    };
    out->name = json_get_text(object, out->of_claim ? "claim" : "pod");
    return kube_where_read(object, &out->where) && out->name[0] && out->home[0];
}

/* ---- The claim ---- */

static const char *folder_of(struct arena *arena, const char *storage)
{
    return arena_cstr(arena, pathname_folder(str_from(storage)));
}

/* out->name stays NULL if the sandbox has none. */
static bool read_claim(struct arena *arena, const char *storage, struct lease_record *out,
                       struct err *err)
{
    *out = (struct lease_record){0};
    if (!storage)
        return true;
    const char *path = arena_printf(arena, "%s/" CLAIM_RECORD, folder_of(arena, storage));
    AUTO_BUF struct buf text = {0};
    if (!small_file_read(AT_FDCWD, path, LEASE_RECORD_MAX, &text))
        return errno == ENOENT || fail_errno(err, "cannot read %s", path);
    return (lease_parse(arena, buf_str(&text), out) && out->of_claim) ||
           fail(err,
                "%s, which names the sandbox's volume claim, is damaged; restore it, or remove it "
                "to start with an empty volume",
                path);
}

bool lease_find_cluster(struct arena *arena, const char *storage, const struct settings *settings,
                        struct kubeconfig *out, struct err *err)
{
    struct lease_record claim;
    if (!read_claim(arena, storage, &claim, err))
        return false;
    if (!claim.name)
        return kubeconfig_load(arena, settings, out, err);
    if (kubeconfig_reload(arena, &claim.where, out, err))
        return true;
    /* The file may have moved, or the context have a new name. */
    if (!kubeconfig_load(arena, settings, out, &(struct err){""}) ||
        !kube_same_cluster(&claim.where, &out->where))
        return fail_prefix(err, "the sandbox's files are in the cluster at %s", claim.where.server);
    out->where.namespace = claim.where.namespace;
    return true;
}

static const char *new_name(struct arena *arena, struct str sandbox)
{
    return arena_printf(arena, "ultari-%.*s-%s", STR_ARG(str_head(sandbox, NAME_PART_MAX)),
                        random_text(arena, NAME_RANDOM_BYTES));
}

/* By a descriptor: were the sandbox deleted meanwhile, its path could be another's. */
static bool store_claim(const struct lease *lease, struct str record, struct err *err)
{
    return (small_file_replace(lease->folder, CLAIM_RECORD, record) && fsync(lease->folder) == 0) ||
           fail_errno(err, "cannot write down the volume claim of the sandbox '%s'",
                      lease->sandbox);
}

static bool name_claim(struct arena *arena, const struct kube_where *where, struct lease *lease,
                       const char *storage, struct err *err)
{
    struct lease_record claim;
    lease->folder = open(folder_of(arena, storage), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lease->folder < 0)
        return fail_errno(err, "cannot open the folder of %s", storage);
    if (!read_claim(arena, storage, &claim, err))
        return false;
    if (!claim.claim_was_made)
        claim.home = lease->home;
    lease->claim_is_only_named = !claim.name;
    if (!claim.name)
        claim.name = new_name(arena, str_from(lease->sandbox));
    claim.of_claim = true;
    claim.where = *where;
    lease->claim = claim.name;
    lease->claim_was_made = claim.claim_was_made;
    if (!store_claim(lease, write_record(arena, &claim), err))
        return false;
    claim.claim_was_made = true;
    lease->claim_record = write_record(arena, &claim);
    return true;
}

bool lease_note_claim(struct lease *lease, struct err *err)
{
    lease->claim_is_only_named = false;
    return !lease->claim || lease->claim_was_made || store_claim(lease, lease->claim_record, err);
}

bool lease_release_claim(const char *state, int parent, const char *folder, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *record = arena_printf(&arena, "%s/" CLAIM_RECORD, folder);
    if (faccessat(parent, record, F_OK, 0) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    const char *leases = arena_printf(&arena, "%s/" LEASE_FOLDER, state);
    const char *due = arena_printf(&arena, "%s/%s.claim", leases, folder);
    return dir_create(leases, 0700, err) &&
           ((renameat(parent, record, AT_FDCWD, due) == 0 && sync_folder(leases)) ||
            fail_errno(err, "cannot write down in %s that its volume claim is due", leases));
}

/* ---- The lease ---- */

/* A sweep may come upon the new file before it is locked, and remove it as empty. */
static bool hold(struct lease *lease, struct str record)
{
    struct stat st = {0};
    while (!st.st_nlink) {
        fd_close(&lease->fd);
        lease->fd = open(lease->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (lease->fd < 0 || flock(lease->fd, LOCK_EX) < 0 || fstat(lease->fd, &st) < 0)
            return false;
    }
    return fd_write_all(lease->fd, record) && fsync(lease->fd) == 0;
}

bool lease_take(struct arena *arena, const struct kube_where *where, const char *storage,
                struct lease *out, struct err *err)
{
    *out = (struct lease){.fd = -1, .folder = -1};
    const char *state;
    if (!paths_state(arena, &state, err))
        return false;
    const char *leases = arena_printf(arena, "%s/" LEASE_FOLDER, state);
    if (!dir_create(leases, 0700, err) || !lease_find_home(arena, state, &out->home, err))
        return false;
    struct str sandbox = storage ? pathname_last(str_from(folder_of(arena, storage))) : STR("run");
    out->name = new_name(arena, sandbox);
    out->sandbox = storage ? arena_cstr(arena, sandbox) : out->name;
    out->path = arena_printf(arena, "%s/%s", leases, out->name);
    const struct lease_record record = {.name = out->name, .home = out->home, .where = *where};
    bool taken = ((hold(out, write_record(arena, &record)) && sync_folder(leases)) ||
                  fail_errno(err, "cannot write %s", out->path)) &&
                 (!storage || name_claim(arena, where, out, storage, err));
    if (!taken)
        lease_end(out, true);
    return taken;
}

void lease_add_labels(const struct lease *lease, struct json labels, bool of_claim)
{
    json_add_text(labels, LABEL_MANAGER, LABEL_MANAGER_VALUE);
    json_add_text(labels, LABEL_HOME, lease->home);
    json_add_text(labels, LABEL_SANDBOX, lease->sandbox);
    if (!of_claim)
        json_add_text(labels, LABEL_POD, lease->name);
}

void lease_end(struct lease *lease, bool removed)
{
    if (!lease->path)
        return;
    if (removed)
        unlink(lease->path);
    if (removed && lease->claim_is_only_named)
        unlinkat(lease->folder, CLAIM_RECORD, 0);
    lease->path = NULL;
    fd_close(&lease->fd);
    fd_close(&lease->folder);
}
