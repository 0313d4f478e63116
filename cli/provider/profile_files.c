#include "cli/provider/profile_files.h"

#include "base/file.h"
#include "cli/output.h"
#include "net/http_client.h"
#include "net/url.h"
#include "providers/profile_call.h"
#include "providers/profile_resolve.h"

#include <dirent.h>

struct loading {
    struct arena *arena;
    struct profile_evaluator *evaluator;
    struct profile_documents *out;
    size_t failures;
};

static bool has_profile_ending(struct str name)
{
    struct str ending = str_skip(name, str_find_last(name, '.') + 1);
    return http_list_has(STR("yaml,yml,json,lua"), ending);
}

/* No "ultari: " in front, so that editors can jump to the place. */
static void note_failure(struct loading *loading, const struct err *err)
{
    output_line(stderr, "%s", err->text);
    loading->failures++;
}

static void add_text(struct loading *loading, const char *file, struct str text)
{
    struct profile_document document = {.text = arena_str(loading->arena, text)};
    struct err err;
    if (!profile_read(loading->arena, loading->evaluator, file, text, &document.profile, &err)) {
        note_failure(loading, &err);
        return;
    }
    (void)fputs(document.profile.warnings.ptr, stderr);
    FOR_EACH(other, *loading->out) {
        if (str_eq(other->profile.id, document.profile.id)) {
            err_set(&err, "%s: %s has the id '%s' too; keep one of them", file, other->profile.file,
                    other->profile.id.ptr);
            note_failure(loading, &err);
            return;
        }
    }
    *ARENA_PUSH(loading->arena, loading->out->items, loading->out->count) = document;
}

static void add_file(struct loading *loading, const char *path)
{
    AUTO_BUF struct buf text = {0};
    struct err err;
    if (file_read(path, PROFILE_BYTES_MAX, &text, &err))
        add_text(loading, path, buf_str(&text));
    else
        note_failure(loading, &err);
}

static int is_profile_entry(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_type != DT_DIR &&
           has_profile_ending(str_from(entry->d_name));
}

static bool add_folder(struct loading *loading, const char *folder, struct err *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_profile_entry, alphasort);
    if (count < 0)
        return fail_errno(err, "cannot read the folder %s", folder);
    const char *slash = str_ends(str_from(folder), STR("/")) ? "" : "/";
    for (int i = 0; i < count; i++) {
        add_file(loading,
                 arena_printf(loading->arena, "%s%s%s", folder, slash, entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    return count ||
           fail(err, "%s holds no .yaml, .yml, .json or .lua file; check the path", folder);
}

struct download {
    struct loop loop;
    struct buf body;
    struct err *err;
    bool ok;
};

static void downloaded(void *owner, const struct http_client_response *response, const char *error)
{
    struct download *download = owner;
    loop_stop(&download->loop);
    download->ok = response && response->status == 200;
    if (download->ok)
        buf_add(&download->body, response->body);
    else if (response)
        err_set(download->err, "the server answered %u; check the URL", response->status);
    else
        err_set(download->err, "%s", error);
}

/* A profile says where keys go, so it needs the same care on its way as a key does. */
static bool add_url(struct loading *loading, const char *text, struct err *err)
{
    struct download download = {.err = err};
    struct url url;
    if (!url_parse(str_from(text), &url, err))
        return false;
    if (!has_profile_ending(url.path))
        return fail(err,
                    "the URL's path must end in .yaml, .yml, .json or .lua; use the raw file's");
    if (!loop_init(&download.loop, err))
        return false;
    struct http_client *client = http_client_new(&download.loop);
    struct http_client_request request = {
        .url = str_from(text), .follow = true, .may_dial = profile_may_dial};
    http_client_start(client, &request, downloaded, &download);
    loop_run(&download.loop);
    loop_drain(&download.loop);
    http_client_free(client);
    loop_free(&download.loop);
    /* The query may hold a token, so it is no part of the name. */
    const char *name =
        arena_printf(loading->arena, "%.*s%.*s", STR_ARG(url.authority), STR_ARG(url.path));
    if (download.ok)
        add_text(loading, name, buf_str(&download.body));
    buf_free(&download.body);
    return download.ok || fail_prefix(err, "cannot download the profile");
}

int profile_files_load(struct args *args, const char *file, struct profile_documents *out,
                       struct err *err)
{
    PROFILE_EVALUATOR(evaluator);
    struct loading loading = {&args->arena, &evaluator, out, 0};
    const char *folder = file ? NULL : args_value(args, "from");
    const char *url = file ? NULL : args_value(args, "url");
    *out = (struct profile_documents){0};
    if (!file && !folder && !url) {
        err_set(err, "no profile is named; add -f FILE, --from DIR or --url URL");
        return EXIT_USAGE;
    }
    if (file)
        add_file(&loading, file);
    else if (folder ? !add_folder(&loading, folder, err) : !add_url(&loading, url, err))
        return EXIT_FAILURE;
    return loading.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
