#include "drivers/kubernetes/sweep.h"

#include "base/file.h"
#include "base/listing.h"
#include "base/map.h"
#include "base/paths.h"
#include "drivers/kubernetes/api_parts.h"
#include "drivers/kubernetes/labels.h"
#include "drivers/kubernetes/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A creation that was under way when its process died may yet be carried out. */
    IN_FLIGHT_SECONDS = 120,
    PATIENCE_MS = 3000,
};

struct due {
    const char *file;
    struct lease_record record;
    bool recent, found, tried, settled;
};

struct sweep {
    struct arena arena;
    const char *path, *home;
    int folder;
    struct due *dues;
    size_t count;
};

static void sweep_free(struct sweep *sweep)
{
    fd_close(&sweep->folder);
    arena_free(&sweep->arena);
}

/* ---- What is due ---- */

/* Gives -1 with EWOULDBLOCK if it is held. The lock is shared, or one sweep would look to another
 * like a holder. */
static int open_unheld(const struct sweep *sweep, const char *name)
{
    int fd = openat(sweep->folder, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0)
        fd_close(&fd);
    return fd;
}

static void consider(struct sweep *sweep, const char *name)
{
    AUTO_CLOSE int fd = open_unheld(sweep, name);
    AUTO_BUF struct buf text = {0};
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || !st.st_nlink || !fd_read_all(fd, LEASE_RECORD_MAX, &text))
        return;
    struct due due = {
        .file = arena_cstr(&sweep->arena, str_from(name)),
        .recent = llabs((int64_t)(clock_wall_ms() / 1000) - st.st_mtime) < IN_FLIGHT_SECONDS,
    };
    /* Nothing is made before its record is whole. */
    bool whole = lease_parse(&sweep->arena, buf_str(&text), &due.record);
    if (whole && strcmp(due.record.home, sweep->home) == 0) {
        *ARENA_PUSH(&sweep->arena, sweep->dues, sweep->count) = due;
        return;
    }
    if (whole)
        report("the %s %s in the namespace %s at %s is left alone, as it belongs to the state "
               "folder that this one is a copy of; if that is gone, delete it with kubectl",
               due.record.of_claim ? "volume claim" : "pod", due.record.name,
               due.record.where.namespace, due.record.where.server);
    unlinkat(sweep->folder, name, 0);
}

static bool gather(struct sweep *sweep, struct err *err)
{
    const char *state;
    if (!paths_state(&sweep->arena, &state, err))
        return false;
    sweep->path = arena_printf(&sweep->arena, "%s/" LEASE_FOLDER, state);
    sweep->folder = open(sweep->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (sweep->folder < 0)
        return errno == ENOENT || fail_errno(err, "cannot open %s", sweep->path);
    if (!lease_find_home(&sweep->arena, state, &sweep->home, err))
        return false;
    for (const char *const *name = folder_names(&sweep->arena, sweep->path); *name; name++)
        consider(sweep, *name);
    return true;
}

static bool is_at(const struct due *due, const struct kube_where *where)
{
    return !due->settled && kube_same_cluster(&due->record.where, where) &&
           strcmp(due->record.where.namespace, where->namespace) == 0;
}

/* ---- One cluster and namespace ---- */

struct visit {
    struct sweep *sweep;
    struct kube_api *api;
    struct map pods, claims; /* those that are due here, by name */
    struct err *err;
};

static void visit_free(struct visit *visit)
{
    map_free(&visit->pods);
    map_free(&visit->claims);
}

/* A lease is taken before its objects are made and ended after they are deleted, so objects that
 * have none are orphans too. A claim goes only on the word of its record. */
static bool is_unwanted(struct visit *visit, enum kube_kind kind, const char *name)
{
    struct due *due = map_get(kind == KUBE_CLAIMS ? &visit->claims : &visit->pods, str_from(name));
    if (due && kind != KUBE_POLICIES)
        due->found = true;
    if (due || kind == KUBE_CLAIMS || !name[0] || !str_consists_of(str_from(name), "-"))
        return due != NULL;
    AUTO_CLOSE int lease = open_unheld(visit->sweep, name);
    return lease >= 0 || errno == ENOENT;
}

static bool sweep_page(struct visit *visit, enum kube_kind kind, yyjson_val *list)
{
    bool clean = true;
    yyjson_arr_iter each = yyjson_arr_iter_with(yyjson_obj_get(list, "items"));
    for (yyjson_val *object; (object = yyjson_arr_iter_next(&each));) {
        AUTO_ARENA struct arena arena = {0};
        struct kube_answer answer;
        const struct kube_request request = {KUBE_DELETE, kind, kube_metadata(object, "name"),
                                             "gracePeriodSeconds=1", .patience_ms = PATIENCE_MS};
        if (!is_unwanted(visit, kind, request.name) ||
            kube_metadata(object, "deletionTimestamp")[0] ||
            kube_ask(visit->api, &request, &arena, &answer, visit->err))
            continue;
        clean = false;
        if (answer.passing)
            break;
    }
    return clean;
}

static bool sweep_kind(struct visit *visit, enum kube_kind kind)
{
    const char *selector = arena_printf(&visit->sweep->arena, LABEL_HOME "=%s", visit->sweep->home);
    AUTO_BUF struct buf token = {0};
    bool clean = true;
    do {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf query = {0};
        kube_query_add(&query, "labelSelector", selector);
        kube_query_add_page(&query, buf_cstr(&token));
        const struct kube_request request = {KUBE_LIST, kind, .query = buf_cstr(&query),
                                             .patience_ms = PATIENCE_MS};
        struct kube_answer answer;
        if (!kube_ask(visit->api, &request, &arena, &answer, visit->err))
            return false;
        clean &= sweep_page(visit, kind, answer.body);
        buf_clear(&token);
        buf_add(&token, str_from(kube_metadata(answer.body, "continue")));
    } while (token.len);
    return clean;
}

static void settle(struct sweep *sweep, const struct map *dues)
{
    MAP_EACH(entry, dues) {
        struct due *due = entry->value;
        due->tried = true;
        if (due->found || due->record.claim_was_made || !due->recent)
            due->settled = unlinkat(sweep->folder, due->file, 0) == 0 || errno == ENOENT;
    }
}

static bool sweep_at(struct sweep *sweep, struct kube_api *api, struct err *err)
{
    CLEANUP(visit_free) struct visit visit = {.sweep = sweep, .api = api, .err = err};
    for (struct due *due = sweep->dues; due < sweep->dues + sweep->count; due++)
        if (is_at(due, kube_where_of(api)))
            map_put(due->record.of_claim ? &visit.claims : &visit.pods, str_from(due->record.name),
                    due);
    if (!visit.pods.count && !visit.claims.count)
        return true;
    if (!sweep_kind(&visit, KUBE_PODS) || !sweep_kind(&visit, KUBE_POLICIES))
        return false;
    settle(sweep, &visit.pods);
    if (visit.claims.count && !sweep_kind(&visit, KUBE_CLAIMS))
        return false;
    settle(sweep, &visit.claims);
    return true;
}

bool sweep_cluster(struct kube_api *api, struct err *err)
{
    CLEANUP(sweep_free) struct sweep sweep = {.folder = -1};
    return gather(&sweep, err) && (!sweep.count || sweep_at(&sweep, api, err));
}

/* ---- All of them ---- */

static void take_environment(const struct lease_record *record)
{
    for (const char *const *name = lease_variables; *name; name++) {
        const char *value = yyjson_get_str(yyjson_obj_get(record->environment, *name));
        if (value)
            setenv(*name, value, true);
        else
            unsetenv(*name);
    }
}

static bool sweep_for(struct sweep *sweep, const struct lease_record *record, struct loop *loop,
                      const struct settings *settings, struct err *err)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct kubeconfig config;
    take_environment(record);
    if (!kubeconfig_reload(&arena, &record->where, &config, err))
        return false;
    struct kube_api *api = kube_api_new(loop, &config, settings);
    bool swept = sweep_at(sweep, api, err);
    kube_api_free(api);
    return swept;
}

/* Others that are due in the same place may have credentials that do work. */
static void mark_tried(struct sweep *sweep, const struct kube_where *where)
{
    for (struct due *due = sweep->dues; due < sweep->dues + sweep->count; due++)
        due->tried |= is_at(due, where) && strcmp(due->record.where.files, where->files) == 0 &&
                      strcmp(due->record.where.context, where->context) == 0;
}

bool sweep_everywhere(const struct settings *settings)
{
    CLEANUP(sweep_free) struct sweep sweep = {.folder = -1};
    struct loop loop;
    struct err err;
    if (!gather(&sweep, &err) || !loop_init(&loop, &err)) {
        report("%s", err.text);
        return false;
    }
    for (size_t i = 0; i < sweep.count; i++) {
        const struct due *due = &sweep.dues[i];
        if (due->tried || sweep_for(&sweep, &due->record, &loop, settings, &err))
            continue;
        mark_tried(&sweep, &due->record.where);
        report("%s is not removed from its cluster yet: %s. If that cluster is gone for good, "
               "remove %s/%s",
               due->record.name, err.text, sweep.path, due->file);
    }
    loop_drain(&loop);
    loop_free(&loop);
    bool clean = true;
    for (size_t i = 0; i < sweep.count; i++)
        clean &= sweep.dues[i].settled;
    return clean;
}
