#include "drivers/kubernetes/remembered.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/small_file.h"
#include "drivers/image/config.h"
#include "drivers/image/reference.h"

#include <sys/file.h>

enum { ID_MAX = 4096 };

static int open_policies(struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *state;
    if (!paths_state(&arena, &state, err))
        return -1;
    const char *path = arena_printf(&arena, "%s/image-policies", state);
    if (!dir_create(path, 0700, err))
        return -1;
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) < 0) {
        err_set_errno(err, "cannot open %s", path);
        return -1;
    }
    return fd_take(&folder);
}

bool remembered_policy(const char *image, struct buf *out)
{
    struct err unknown;
    AUTO_CLOSE int folder = open_policies(&unknown);
    return folder >= 0 &&
           small_file_read(folder, digest_hex(str_from(image)).text, IMAGE_TEXT_MAX + 1, out) &&
           out->len;
}

bool remember_policy(const char *image, struct str answer, struct err *err)
{
    AUTO_BUF struct buf known = {0};
    if (remembered_policy(image, &known) && str_eq(buf_str(&known), answer))
        return true;
    AUTO_CLOSE int folder = open_policies(err);
    return folder >= 0 && (small_file_replace(folder, digest_hex(str_from(image)).text, answer) ||
                           fail_errno(err, "cannot note the image's policy in the state folder"));
}

/* Beside the storage, where no workload could have written it. */
#define PIN_FILE "image"

static int open_sandbox_folder(const char *storage)
{
    AUTO_FREE char *path =
        mem_cstr(str_head(str_from(storage), str_find_last(str_from(storage), '/')));
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

const char *remembered_image(struct arena *arena, const char *storage, const char *image)
{
    AUTO_BUF struct buf id = {0};
    AUTO_CLOSE int folder = storage ? open_sandbox_folder(storage) : -1;
    return folder >= 0 && small_file_read(folder, PIN_FILE, ID_MAX, &id) && id.len
               ? arena_cstr(arena, buf_str(&id))
               : image;
}

bool remember_image(const char *storage, const char *image, const char *id, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct reference named, found;
    struct err unfit;
    if (!storage || !reference_parse(&arena, image, &named, &unfit) || named.by_digest ||
        !reference_parse(&arena, id, &found, &unfit) || !found.by_digest ||
        strcmp(named.registry, found.registry) != 0 ||
        strcmp(named.repository, found.repository) != 0)
        return true;
    AUTO_CLOSE int folder = open_sandbox_folder(storage);
    return (folder >= 0 && small_file_replace(folder, PIN_FILE, str_from(id))) ||
           fail_errno(err, "cannot note the sandbox's image");
}
