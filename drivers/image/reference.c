#include "drivers/image/reference.h"

#include "drivers/image/content_id.h"
#include "net/url.h"

enum { LONGEST_PATH = 255, LONGEST_TAG = 128 };

static bool is_path(struct str path)
{
    if (!path.len || path.len > LONGEST_PATH || str_ends(path, STR("/")))
        return false;
    for (size_t i = 0; i < path.len; i++)
        if (path.ptr[i] != ascii_lower(path.ptr[i]))
            return false;
    for (struct str part; str_next(&path, '/', &part);)
        if (!part.len || !str_consists_of(part, "-_.") || !ascii_is_alnum(part.ptr[0]) ||
            !ascii_is_alnum(part.ptr[part.len - 1]))
            return false;
    return true;
}

static bool is_tag(struct str tag)
{
    return tag.len && tag.len <= LONGEST_TAG && str_consists_of(tag, "-_.") && tag.ptr[0] != '-' &&
           tag.ptr[0] != '.';
}

static bool is_registry(struct arena *arena, const char *registry)
{
    struct url url;
    struct err ignored;
    return url_parse(str_from(arena_printf(arena, "https://%s", registry)), &url, &ignored) &&
           str_eq(url.authority, str_from(registry)) && url.host.len <= LONGEST_PATH &&
           url.host.ptr[0] != '.';
}

static const char *take_registry(struct arena *arena, struct str *text)
{
    struct str first, rest;
    if (!str_cut(*text, '/', &first, &rest) ||
        !(str_has(first, '.') || str_has(first, ':') || str_eq(first, STR("localhost"))))
        return REFERENCE_HUB;
    *text = rest;
    const char *registry = arena_lower(arena, first);
    return strcmp(registry, "index." REFERENCE_HUB) == 0 ? REFERENCE_HUB : registry;
}

static void spell(struct arena *arena, struct str path, struct reference *out)
{
    bool on_hub = strcmp(out->registry, REFERENCE_HUB) == 0;
    struct str official = path;
    if (on_hub && str_consume(&official, STR("library/")) && !str_has(official, '/'))
        path = official;
    out->repository = arena_printf(arena, "%s%.*s", on_hub && !str_has(path, '/') ? "library/" : "",
                                   STR_ARG(path));
    /* Without the Hub's name, such a path would read as another registry's. */
    struct str rest = path;
    take_registry(arena, &rest);
    bool implied = on_hub && rest.len == path.len;
    out->name =
        arena_printf(arena, "%s%s%.*s%c%s", implied ? "" : out->registry, implied ? "" : "/",
                     STR_ARG(path), out->by_digest ? '@' : ':', out->version);
}

bool reference_parse(struct arena *arena, const char *text, struct reference *out, struct err *err)
{
    struct str rest, digest, path, tag;
    *out = (struct reference){.by_digest = str_cut(str_from(text), '@', &rest, &digest)};
    out->registry = take_registry(arena, &rest);
    if (!str_cut(rest, ':', &path, &tag))
        tag = STR("latest");
    if (!is_registry(arena, out->registry) || !is_path(path) || !is_tag(tag))
        return fail(err,
                    "'%.200s' is not an image's name; write [REGISTRY/]NAME[:TAG] with NAME in "
                    "lower case, such as ubuntu:24.04",
                    text);
    if (out->by_digest && !content_id_valid(digest))
        return fail(err, "'%.200s' has no valid digest; write sha256: and 64 digits after the @",
                    text);
    out->version = arena_cstr(arena, out->by_digest ? digest : tag);
    spell(arena, path, out);
    return true;
}
