#include "drivers/engine/images.h"

#include "base/encode.h"
#include "base/loop.h"
#include "drivers/image/content_id.h"
#include "drivers/image/login.h"
#include "drivers/image/reference.h"

enum { PROGRESS_MS = 1000, MEGABYTE = 1000 * 1000 };

/* The status comes before the work is done, so a failure is a line of the body. */
bool engine_make_empty_image(struct engine *engine, struct err *err)
{
    static const char empty_tar[1024];
    bool sound = engine_begin(engine, "POST", "/images/create?fromSrc=-&repo=" ENGINE_EMPTY_IMAGE,
                              (struct str){empty_tar, sizeof empty_tar}, err);
    while (sound && (sound = engine_next(engine, engine->arena, err)) && engine->json)
        continue;
    return sound;
}

/* An engine reads no login of the user's by itself. */
static bool find_login(struct engine *engine, const char *registry, struct buf *out,
                       struct err *err)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct login login;
    if (!login_find(&arena, registry, &login, err))
        return false;
    struct str user, password;
    str_cut(login.basic, ':', &user, &password);
    if (!login.basic.len && !login.refresh_token.len)
        return true;
    struct json fields = json_object(&arena);
    json_add_str(fields, "username", user);
    json_add_str(fields, "password", password);
    json_add_str(fields, "identitytoken", login.refresh_token);
    json_add_text(fields, "serveraddress",
                  strcmp(registry, REFERENCE_HUB) == 0 ? "index." REFERENCE_HUB : registry);
    base64url_encode(out, json_object_text(&arena, json_freeze(fields)));
    while (out->len % 4)
        buf_add_char(out, '=');
    engine->login = buf_str(out);
    return true;
}

static void show_progress(yyjson_val *line, uint64_t *next_ms)
{
    const char *layer = json_get_text(line, "id"), *status = json_get_text(line, "status");
    yyjson_val *detail = yyjson_obj_get(line, "progressDetail");
    int64_t done = json_get_int(detail, "current"), total = json_get_int(detail, "total");
    if (done <= 0 && status[0]) {
        report("%.64s%s%.200s", layer, layer[0] ? ": " : "", status);
    } else if (done > 0 && clock_monotonic_ms() >= *next_ms) {
        *next_ms = clock_monotonic_ms() + PROGRESS_MS;
        report("%.64s: %.64s, %.1f of %.1f MB", layer, status, (double)done / MEGABYTE,
               (double)total / MEGABYTE);
    }
}

static bool pull(struct engine *engine, const struct reference *reference, struct err *err)
{
    /* In full, or Podman would ask which registry is meant, and Docker would take every tag. */
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf login = {.secret = true};
    buf_add(&path, STR("/images/create?fromImage="));
    percent_encode(&path, str_from(arena_printf(engine->arena, "%s/%s", reference->registry,
                                                reference->repository)));
    buf_add(&path, STR("&tag="));
    percent_encode(&path, str_from(reference->version));
    report("pulling %s with %s", reference->name, engine->kind->name);
    bool begun = find_login(engine, reference->registry, &login, err) &&
                 engine_begin(engine, "POST", buf_cstr(&path), STR(""), err);
    engine->login = STR("");
    for (uint64_t next_ms = 0; begun;) {
        AUTO_ARENA struct arena scratch = {0};
        if (!engine_next(engine, &scratch, err))
            break;
        if (!engine->json)
            return true;
        show_progress(engine->json, &next_ms);
    }
    return fail_prefix(err, "cannot pull %s", reference->name);
}

static bool inspect(struct engine *engine, const char *name, struct err *err)
{
    return engine_call(engine, "GET", arena_printf(engine->arena, "/images/%s/json", name), STR(""),
                       err);
}

/* Parsing also makes sure that the name can stand in a path. */
static bool obtain(struct engine *engine, const char *name, struct err *err)
{
    struct reference reference;
    if (image_origin(name) == IMAGE_FILE)
        return fail(err,
                    "%s runs only its own images; give it the file with '%s load' or '%s "
                    "import', or use --driver bwrap",
                    engine->kind->name, engine->kind->name, engine->kind->name);
    if (!reference_parse(engine->arena, name, &reference, err))
        return false;
    return inspect(engine, name, err) ||
           (engine->status == 404 && pull(engine, &reference, err) && inspect(engine, name, err));
}

bool engine_find_image(struct engine *engine, const char *name, bool fetch, struct image *out,
                       struct err *err)
{
    if (content_id_valid(str_from(name))) {
        if (!inspect(engine, name, err))
            return fail_prefix(err, "cannot find the image %s", name);
    } else if (!fetch) {
        return fail(err, "'%.80s' is not the id of an image", name);
    } else if (!obtain(engine, name, err)) {
        return false;
    }
    *out = (struct image){.id = json_get_text(engine->json, "Id"),
                          .engine = engine->kind,
                          .files = {engine_read_file},
                          .hold = -1};
    if (!content_id_valid(str_from(out->id)))
        return fail(err, "%s gave the image no id; update it", engine->kind->name);
    return image_config_read(engine->arena, yyjson_obj_get(engine->json, "Config"), &out->files,
                             &out->config, err);
}
