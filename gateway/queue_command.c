#include "gateway/queue_command.h"

#include "base/pathwalk.h"
#include "gateway/attachments.h"
#include "gateway/recent.h"
#include "gateway/revisions.h"
#include "gateway/sandboxes_link.h"
#include "policy/credentials.h"
#include "policy/files.h"

#include <unistd.h>

/* A person has to read all of it. */
enum { COMMAND_BYTES_MAX = 4096, REASON_BYTES_MAX = 1000, PATH_BYTES_MAX = 1000 };

#define ACCESSES "grant|read|write"

struct wish {
    const char *access; /* one of ACCESSES */
    const char *target; /* a group, or an absolute path */
    const char *const *command;
};

static bool is_access(const struct wish *wish, const char *access)
{
    return strcmp(wish->access, access) == 0;
}

static bool check_sandbox(const struct sandbox_spec *spec, struct err *err)
{
    const char *why = spec->image        ? "it runs on an image, which sees no path of the host"
                      : !spec->workdir   ? "it has no work directory that another could share"
                      : spec->reviewed   ? "a sibling's changes would pass its review by"
                      : !*spec->host_env ? "it is a sibling itself, or was not started by 'ultari'"
                                         : NULL;
    return !why || fail(err,
                        "this sandbox cannot ask for a path, as %s; tell the user what you "
                        "need",
                        why);
}

static const char *home_of(struct arena *arena, const struct sandbox_spec *spec)
{
    struct pathwalk walk = {0};
    for (const char *const *variable = spec->host_env; *variable; variable++)
        if (str_starts(str_from(*variable), STR("HOME=/")) &&
            pathwalk(&walk, *variable + strlen("HOME=")))
            return arena_cstr(arena, str_from(walk.real));
    return "";
}

static bool tidy_path(struct arena *arena, const char *home, const char **path, struct err *err)
{
    AUTO_BUF struct buf tidy = {0};
    struct str rest = str_from(*path);
    if (*home && str_consume(&rest, STR("~/")))
        buf_add(&tidy, str_from(home));
    else if (!str_starts(rest, STR("/")))
        return fail(err, "the path must start with / or ~/");
    for (struct str part; str_next(&rest, '/', &part);) {
        if (str_eq(part, STR("..")))
            return fail(err, "the path has a '..' part; write it in full");
        if (str_eq_nocase(part, STR(".git")))
            return fail(err, "nothing opens a part of .git; ask for the checkout's own folder");
        if (part.len && !str_eq(part, STR(".")))
            buf_printf(&tidy, "/%.*s", STR_ARG(part));
    }
    *path = arena_cstr(arena, buf_str(&tidy));
    return (tidy.len <= PATH_BYTES_MAX && !path_in(home, *path) && tidy.len) ||
           fail(err, "the path is too long, or holds the whole home; ask for one folder");
}

static bool read_wish(struct fields *body, struct wish *out, struct err *err)
{
    size_t asked = 0, bytes = 0;
    *out = (struct wish){.command = fields_texts(body, "command")};
    for (struct str rest = STR(ACCESSES), name; str_next(&rest, '|', &name);) {
        const char *access = arena_cstr(body->arena, name), *target = fields_text(body, access);
        if (target)
            *out = (struct wish){access, target, out->command};
        asked += target != NULL;
    }
    for (const char *const *word = out->command; *word; word++)
        bytes += strlen(*word) + 1;
    if (!fields_check(body, err))
        return false;
    if (asked != 1)
        return fail(err, "give exactly one of grant, read and write");
    if (!*out->command || out->command[0][0] != '/')
        return fail(err, "command must be a list of words, the first a program's absolute path");
    return bytes <= COMMAND_BYTES_MAX ||
           fail(err, "the command is over %d bytes; shorten it", COMMAND_BYTES_MAX);
}

static bool check_not_state(const struct gateway *gateway, const char *path, struct err *err)
{
    struct pathwalk state = {0};
    pathwalk(&state, gateway->state);
    return (!path_in(path, state.real) && !path_in(path, gateway->state)) ||
           fail(err, "that is Ultari's own state, which nothing opens");
}

static bool check_target(struct footing *footing, const struct sandbox_spec *spec,
                         struct wish *wish, struct err *err)
{
    struct arena *arena = &footing->arena;
    if (!is_access(wish, "grant"))
        return tidy_path(arena, home_of(arena, spec), &wish->target, err) &&
               check_not_state(footing->gateway, wish->target, err);
    return credential_group_exists(str_from(wish->target)) ||
           fail(err, "'%.80s' is no credential group; choose from %s", wish->target,
                credential_group_names(arena));
}

static const char *summarize(struct arena *arena, const struct wish *wish)
{
    AUTO_BUF struct buf line = {0};
    draft_add_plainly(&line, str_from(wish->command[0]));
    buf_printf(&line, " for one run with --%s ", wish->access);
    draft_add_plainly(&line, str_from(wish->target));
    return arena_cstr(arena, buf_str(&line));
}

bool command_read(struct footing *footing, const struct sandbox_spec *spec, struct str body,
                  struct chunk *out, struct err *err)
{
    struct arena *arena = &footing->arena;
    struct fields fields = {.arena = arena};
    struct wish wish;
    if (!check_sandbox(spec, err) || !json_parse(arena, body, &fields.object, err))
        return false;
    if (!yyjson_is_obj(fields.object))
        return fail(err, "the body must be a JSON object");
    struct str reason = str_trim(str_from(fields_required_text(&fields, "reason")));
    if (!reason.len || reason.len > REASON_BYTES_MAX)
        fields_reject(&fields, "reason", "must say why, in up to %d bytes", REASON_BYTES_MAX);
    if (!read_wish(&fields, &wish, err) || !check_target(footing, spec, &wish, err))
        return false;

    struct json request = json_object(arena);
    AUTO_BUF struct buf text = {0};
    json_add_text(request, "access", wish.access);
    json_add_text(request, "target", wish.target);
    json_add_texts(request, "command", wish.command);
    json_add_text(request, "workdir", spec->workdir);
    json_write(&text, request);
    out->rule = arena_str(arena, buf_str(&text));
    out->rule_name = "one_command";
    out->rationale = reason;
    out->denial.binary = str_from(wish.command[0]);
    out->summary = summarize(arena, &wish);
    return true;
}

static bool load_wish(struct arena *arena, const struct chunk *chunk, struct wish *out,
                      struct err *err)
{
    struct fields fields = {.arena = arena};
    if (!json_parse(arena, chunk->rule, &fields.object, err))
        return false;
    *out = (struct wish){fields_required_text(&fields, "access"),
                         fields_required_text(&fields, "target"), fields_texts(&fields, "command")};
    return true;
}

/* What the approver reads must be what is opened. */
static bool check_path(struct arena *arena, const char *path, struct err *why)
{
    struct pathwalk walk = {0};
    if (!pathwalk(&walk, path))
        return fail(why, "%s: %s; make it first, or reject this", path, strerror(walk.error));
    if (strcmp(walk.real, path) != 0)
        return fail(why, "%s leads through a link to %s; have the agent ask for that", path,
                    walk.real);
    const char *slashed = arena_printf(arena, "%s/", path);
    for (const char *at = slashed; (at = strstr(at, "/hooks/")); at++)
        if (access(arena_printf(arena, "%.*s/HEAD", (int)(at - slashed), slashed), F_OK) == 0)
            return fail(why, "those are a repository's hooks, which nothing opens");
    return true;
}

bool command_assess(struct footing *footing, const struct chunk *chunk, struct risk *risk,
                    struct err *why)
{
    static const struct risk_note note = {
        "runs_command",
        "The agent gets all that the command prints or leaves in the work directory, and can "
        "change any script or setting there that the command obeys."};
    risk->notes.items = &note;
    risk->notes.count = 1;
    risk->validation_result = "";
    struct wish wish;
    return load_wish(&footing->arena, chunk, &wish, why) &&
           (is_access(&wish, "grant") || check_path(&footing->arena, wish.target, why));
}

/* The network rules as they are now, and the files that the sandbox really has. */
static bool write_policy(struct footing *footing, const struct wish *wish, struct json order,
                         struct err *err)
{
    struct arena *arena = &footing->arena;
    struct effective_policy saved;
    AUTO_POLICY const struct policy *latest = NULL, *first = NULL;
    if (!revisions_base(footing->gateway->db, arena, footing->sandbox_id, &saved, err) ||
        !recent_parse(saved.text, &latest, err) ||
        !revisions_first(footing->gateway->db, footing->sandbox_id, &first, err))
        return false;
    struct policy_edit edit = policy_edit_begin(arena, latest);
    struct policy_filesystem *files = &edit.draft.filesystem;
    *files = first->filesystem;
    filesystem_spell_out(arena, files);
    texts_add(arena,
              is_access(wish, "grant")  ? &files->grant
              : is_access(wish, "read") ? &files->read_only
                                        : &files->read_write,
              str_from(wish->target));
    json_add_str(order, "policy", policy_yaml(&edit.draft, arena));
    return true;
}

bool command_write_order(struct footing *footing, const struct chunk *chunk, struct buf *out,
                         struct err *err)
{
    struct arena *arena = &footing->arena;
    struct db *db = footing->gateway->db;
    struct json order = json_object(arena);
    struct sandbox_record record;
    struct wish wish;
    const char *const *providers;
    if (!link_supervisor(chunk->sandbox_id))
        return fail(err, "sandbox '%s' is not running, so nobody waits for this; reject it",
                    chunk->sandbox);
    if (!sibling_has_room(chunk->sandbox_id, err) || !load_wish(arena, chunk, &wish, err) ||
        !sandbox_load(db, arena, chunk->sandbox_id, &record, err) ||
        !attachments_providers(db, arena, chunk->sandbox_id, &providers, err) ||
        !write_policy(footing, &wish, order, err))
        return false;
    json_add_texts(order, "providers", providers);
    json_add_text(order, "asker", record.name);
    record.spec.command = wish.command;
    sandbox_spec_write(&record.spec, json_add_object(order, "spec"));
    json_write(out, order);
    return true;
}
