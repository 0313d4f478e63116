#include "drivers/image/store.h"

#include "base/file.h"
#include "base/listing.h"
#include "base/loop.h"
#include "base/paths.h"
#include "base/remove_tree.h"
#include "base/small_file.h"
#include "drivers/image/config.h"
#include "drivers/image/content_id.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SHORTEST_ID = 12, LARGEST_RECORD = 4 * IMAGE_TEXT_MAX };

static const char *inside(const struct store *store, const char *folder, const char *name)
{
    return arena_printf(store->arena, "%s/%s", folder, name);
}

bool store_open(struct arena *arena, struct store *out, struct err *err)
{
    const char *state;
    *out = (struct store){.arena = arena};
    if (!paths_state(arena, &state, err))
        return false;
    out->path = inside(out, state, "images");
    return true;
}

const char *store_folder(const struct store *store, const char *id)
{
    return inside(store, store->path, id + strlen(CONTENT_ID_PREFIX));
}

bool store_has(const struct store *store, const char *id)
{
    return content_id_valid(str_from(id)) && access(store_folder(store, id), F_OK) == 0;
}

static int lock_folder(const char *path, int how)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, how) == 0 ? fd_take(&fd) : -1;
}

static int lock_store(const struct store *store, struct err *err)
{
    if (!dir_create(inside(store, store->path, "work"), 0700, err))
        return -1;
    int lock = lock_folder(store->path, LOCK_EX);
    if (lock < 0)
        err_set_errno(err, "cannot lock %s", store->path);
    return lock;
}

/* Scratch space */

/* If it fails, the next sweep tries again. */
static bool remove_folder(const char *path)
{
    struct err ignored;
    return remove_tree(AT_FDCWD, path, NULL, &ignored);
}

/* What nobody has locked was left by a crash of the machine. */
static void sweep(const struct store *store, const char *work)
{
    for (const char *const *name = folder_names(store->arena, work); *name; name++) {
        const char *path = inside(store, work, *name);
        AUTO_CLOSE int lock = lock_folder(path, LOCK_EX | LOCK_NB);
        if (lock >= 0)
            remove_folder(path);
    }
}

/* A child that holds the folder's lock, and removes the folder once our end of a socket closes. It
 * first says that it has left our session, where a signal meant for us would end it too. */
static bool start_janitor(struct store *store, const char *path)
{
    int ends[2];
    char byte = 0;
    AUTO_CLOSE int lock = lock_folder(path, LOCK_EX);
    if (lock < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    AUTO_CLOSE int theirs = ends[0], ours = ends[1];
    store->janitor = fork();
    if (store->janitor == 0) {
        if (process_detach((int[]){lock, theirs}, 2) && send(theirs, &byte, 1, MSG_NOSIGNAL) == 1)
            recv(theirs, &byte, 1, 0);
        _exit(remove_folder(path) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    fd_close(&theirs);
    store->janitor_socket = store->janitor > 0 ? fd_take(&ours) : -1;
    return store->janitor > 0 && recv(store->janitor_socket, &byte, 1, 0) == 1;
}

static bool begin_work(struct store *store, struct err *err)
{
    if (store->work)
        return true;
    AUTO_CLOSE int lock = lock_store(store, err);
    if (lock < 0)
        return false;
    sweep(store, inside(store, store->path, "work"));
    char *path = arena_printf(store->arena, "%s/work/XXXXXX", store->path);
    bool begun = mkdtemp(path) && start_janitor(store, path);
    store->work = begun ? path : NULL;
    return begun || fail_errno(err, "cannot make room to work in %s", store->path);
}

void store_close(struct store *store)
{
    if (store->janitor <= 0)
        return;
    fd_close(&store->janitor_socket);
    while (waitpid(store->janitor, NULL, 0) < 0 && errno == EINTR)
        continue;
    store->janitor = 0;
}

const char *store_scratch(struct store *store, struct err *err)
{
    if (!begin_work(store, err))
        return NULL;
    const char *path = mkdtemp(arena_printf(store->arena, "%s/XXXXXX", store->work));
    if (!path)
        err_set_errno(err, "cannot make a folder in %s", store->work);
    return path;
}

/* Records */

static bool write_record(const char *path, struct str text, struct err *err)
{
    return small_file_replace(AT_FDCWD, path, text) || fail_errno(err, "cannot write %s", path);
}

static bool read_record(const struct store *store, const char *path, yyjson_val **out,
                        struct err *err)
{
    AUTO_BUF struct buf text = {0};
    struct err why;
    *out = NULL;
    if (!file_read(path, LARGEST_RECORD, &text, &why))
        return errno == ENOENT || fail(err, "%s", why.text);
    return json_parse(store->arena, buf_str(&text), out, err) ||
           fail_prefix(err, "%s is damaged, so delete it", path);
}

static bool read_names(const struct store *store, yyjson_val **out, struct err *err)
{
    return read_record(store, inside(store, store->path, "names.json"), out, err);
}

/* Under the lock. A NULL id removes the name; so does an image's going. */
static bool write_names(const struct store *store, const char *name, const char *id,
                        struct err *err)
{
    yyjson_val *old, *key, *value;
    if (!read_names(store, &old, err))
        return false;
    struct json names = json_object(store->arena);
    size_t i, count;
    yyjson_obj_foreach(old, i, count, key, value)
        if (!yyjson_equals_str(key, name) && store_has(store, yyjson_get_str(value)))
            json_add_copy(names, yyjson_get_str(key), value);
    if (id)
        json_add_text(names, name, id);
    AUTO_BUF struct buf text = {0};
    json_write(&text, names);
    return write_record(inside(store, store->path, "names.json"), buf_str(&text), err);
}

bool store_name(struct store *store, const char *name, const char *id, struct err *err)
{
    AUTO_CLOSE int lock = lock_store(store, err);
    if (lock >= 0 && !store_has(store, id))
        return fail(err, "another command has just removed that image; try again");
    return lock >= 0 && write_names(store, name, id, err);
}

bool store_add(struct store *store, const struct store_addition *image, struct err *err)
{
    struct json about = json_object(store->arena);
    json_add_text(about, "source", image->source);
    json_add_int(about, "size", (int64_t)image->size);
    json_add_time(about, "created_at", clock_wall_ms());
    json_add_copy(about, "config", image->config);
    AUTO_BUF struct buf text = {0};
    json_write(&text, about);
    if (!write_record(inside(store, image->folder, "about.json"), buf_str(&text), err))
        return false;
    /* Nothing verifies the files again, so they are on disk before they have their name. */
    AUTO_CLOSE int folder = open(image->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool added = folder >= 0 && syncfs(folder) == 0 &&
                 (rename(image->folder, store_folder(store, image->id)) == 0 || errno == EEXIST ||
                  errno == ENOTEMPTY);
    return added || fail_errno(err, "cannot add the image to %s", store->path);
}

bool store_about(const struct store *store, const char *id, yyjson_val **out, struct err *err)
{
    return read_record(store, inside(store, store_folder(store, id), "about.json"), out, err) &&
           (*out || fail(err, "image %s is gone or damaged; import or pull it again", id));
}

static const char *id_of_folder(const struct store *store, const char *name)
{
    const char *id = arena_printf(store->arena, CONTENT_ID_PREFIX "%s", name);
    return content_id_valid(str_from(id)) ? id : NULL;
}

bool store_find(const struct store *store, const char *name, const char **id, struct err *err)
{
    yyjson_val *names;
    struct str digits = str_from(name);
    str_consume(&digits, STR(CONTENT_ID_PREFIX));
    *id = NULL;
    if (!read_names(store, &names, err))
        return false;
    if (store_has(store, json_get_text(names, name))) {
        *id = json_get_text(names, name);
        return true;
    }
    for (const char *const *each = folder_names(store->arena, store->path); *each; each++) {
        if (digits.len < SHORTEST_ID || !str_starts(str_from(*each), digits))
            continue;
        if (*id)
            return fail(err, "several images' ids start with %s; give more digits", name);
        *id = id_of_folder(store, *each);
    }
    return true;
}

static const char *const *names_of(const struct store *store, yyjson_val *names, const char *id)
{
    const char **found = NULL;
    size_t found_count = 0, i, count;
    yyjson_val *key, *value;
    yyjson_obj_foreach(names, i, count, key, value)
        if (yyjson_equals_str(value, id) && !str_starts(json_str(key), STR(STORE_FILE_NAME)))
            *ARENA_PUSH(store->arena, found, found_count) = yyjson_get_str(key);
    *ARENA_PUSH(store->arena, found, found_count) = NULL;
    return found;
}

struct listed {
    const char *id;
    yyjson_val *about;
};

static int newest_first(const void *a, const void *b)
{
    return strcmp(json_get_text(((const struct listed *)b)->about, "created_at"),
                  json_get_text(((const struct listed *)a)->about, "created_at"));
}

bool store_list(const struct store *store, yyjson_val **out, struct err *err)
{
    const char *const *folders = folder_names(store->arena, store->path);
    struct listed *found = arena_alloc(store->arena, cstr_list_count(folders) + 1, sizeof *found);
    size_t count = 0;
    yyjson_val *names;
    if (!read_names(store, &names, err))
        return false;
    /* One whose record is lost is still shown, so that it can be removed. */
    for (struct err ignored; *folders; folders++) {
        found[count].id = id_of_folder(store, *folders);
        if (found[count].id &&
            (store_about(store, found[count].id, &found[count].about, &ignored) ||
             store_has(store, found[count].id)))
            count++;
    }
    qsort(found, count, sizeof *found, newest_first);
    struct json all = json_object(store->arena), images = json_add_array(all, "images");
    for (size_t i = 0; i < count; i++) {
        struct json image = json_add_object(images, NULL);
        json_add_text(image, "id", found[i].id);
        json_add_texts(image, "names", names_of(store, names, found[i].id));
        json_add_text(image, "source", json_get_text(found[i].about, "source"));
        json_add_int(image, "size", json_get_int(found[i].about, "size"));
        json_add_text(image, "created_at", json_get_text(found[i].about, "created_at"));
    }
    *out = yyjson_obj_get(json_freeze(all), "images");
    return true;
}

bool store_remove(struct store *store, const char *name, store_unused *unused, void *context,
                  bool *only_name, struct err *err)
{
    const char *bin = store_scratch(store, err), *id;
    yyjson_val *names;
    AUTO_CLOSE int lock = bin ? lock_store(store, err) : -1;
    if (lock < 0 || !store_find(store, name, &id, err) || !read_names(store, &names, err))
        return false;
    if (!id)
        return fail(err, "another command has just removed it");
    *only_name = yyjson_obj_get(names, name) && cstr_list_count(names_of(store, names, id)) > 1;
    if (*only_name)
        return write_names(store, name, NULL, err);

    /* Taken first, so that no new user can come between the question and the answer. */
    AUTO_CLOSE int sole = lock_folder(store_folder(store, id), LOCK_EX | LOCK_NB);
    if (!unused(context, id, err))
        return false;
    if (sole < 0)
        return fail(err, "a sandbox is starting from it; try again when that is gone");
    if (rename(store_folder(store, id), bin) < 0)
        return fail_errno(err, "cannot move %s", store_folder(store, id));
    return write_names(store, name, NULL, err);
}
