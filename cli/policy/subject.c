#include "cli/policy/subject.h"

#include "base/pathwalk.h"
#include "base/settings.h"
#include "cli/policy/api_path.h"
#include "cli/policy/probe.h"
#include "warden/setup.h"

/* ---- What a path leads to ---- */

bool subject_is_running(const struct subject *subject)
{
    return json_get_int(subject->record, "pid") != 0;
}

struct link_search {
    const struct subject *subject;
    const char *found;
};

static void note_writable_link(void *context, const char *link, const char *target)
{
    (void)target;
    struct link_search *search = context;
    const struct subject *subject = search->subject;
    bool writable = subject->workdir && subject->policy->filesystem.include_workdir &&
                    path_in(link, subject->workdir);
    FOR_EACH(path, subject->policy->paths)
        writable |= path->writable && path_within(str_from(link), path->path);
    if (writable && !search->found[0])
        search->found = arena_cstr(subject->arena, str_from(link));
}

/* A fence without an image has the host's files, but read-only unless the policy says otherwise. */
static struct resolved_path resolve_on_host(const struct subject *subject, const char *path)
{
    if (*json_get_text(subject->record, "image"))
        return (struct resolved_path){"", "", ""};
    struct resolved_path found = setup_resolve_path(subject->arena, path);
    struct link_search search = {subject, ""};
    pathwalk(&(struct pathwalk){.on_link = note_writable_link, .context = &search}, path);
    found.writable_link = search.found;
    return found;
}

static bool resolve(struct subject *subject, struct texts paths, struct msg_resolved *out,
                    struct err *err)
{
    const char **list = arena_alloc(subject->arena, paths.count + 1, sizeof(const char *));
    for (size_t i = 0; i < paths.count; i++)
        list[i] = arena_cstr(subject->arena, paths.items[i]);
    if (subject_is_running(subject)) {
        struct str keys;
        return probe_survey(subject->arena, subject->sandbox, list, out, &keys, err) &&
               (subject->keyring || keyring_decode(keys, NULL, &subject->keyring, err));
    }
    *out = (struct msg_resolved){0};
    for (size_t i = 0; i < paths.count; i++)
        *ARENA_PUSH(subject->arena, out->paths, out->count) = resolve_on_host(subject, list[i]);
    return true;
}

static bool find_executable(struct subject *subject, struct str name, struct str *out,
                            struct err *err)
{
    static const char *const folders[] = {"/usr/local/bin/", "/usr/bin/", "/bin/"};
    bool absolute = str_starts(name, STR("/"));
    struct str candidates[ARRAY_LEN(folders)];
    size_t count = absolute ? 1 : ARRAY_LEN(folders);
    for (size_t i = 0; i < count; i++)
        candidates[i] = str_from(
            arena_printf(subject->arena, "%s%.*s", absolute ? "" : folders[i], STR_ARG(name)));
    struct msg_resolved found;
    if (!resolve(subject, (struct texts){candidates, count}, &found, err))
        return false;
    for (size_t i = 0; i < count && (absolute || !str_has(name, '/')); i++) {
        const struct resolved_path *path = &found.paths[i];
        *out = str_from(path->interpreter[0] ? path->interpreter : path->target);
        if (out->len)
            return true;
    }
    *out = candidates[0];
    /* A glob could match such a spelling, which the kernel never reports. */
    bool plain = absolute && !str_contains(name, STR("//")) && !str_contains(name, STR("/./")) &&
                 !str_contains(name, STR("/../"));
    return plain || fail(err,
                         "cannot find the binary '%.*s'; write its path in full, from '/' and "
                         "without '.' or '..'",
                         STR_ARG(str_head(name, 300)));
}

static bool identify(struct subject *subject, struct str *binary, struct err *err)
{
    struct str *known = map_get(&subject->resolved, *binary);
    if (!known) {
        known = ARENA_NEW(subject->arena, struct str);
        if (!find_executable(subject, *binary, known, err))
            return false;
        map_put(&subject->resolved, arena_str(subject->arena, *binary), known);
    }
    *binary = *known;
    return true;
}

bool subject_identify(struct subject *subject, struct question *question, struct err *err)
{
    struct str *parents = NULL;
    size_t count = 0;
    FOR_EACH(parent, question->parents) {
        *ARENA_PUSH(subject->arena, parents, count) = *parent;
        if (!identify(subject, &parents[count - 1], err))
            return false;
    }
    question->parents = (struct texts){parents, count};
    return identify(subject, &question->binary, err);
}

bool subject_ask(struct subject *subject, const struct question *question, struct answer *out,
                 struct err *err)
{
    struct question seen = *question;
    return subject_identify(subject, &seen, err) &&
           judge_ask(subject->judge, subject->arena, &seen, out, err);
}

/* ---- Loading ---- */

static bool fetch(struct subject *subject, const char *rest, yyjson_val **out, struct err *err)
{
    AUTO_API struct api api = {.arena = subject->arena};
    const char *path = api_path(&api, "/v1/sandboxes/%s", subject->sandbox);
    bool fetched =
        api_call(&api, "GET", arena_printf(api.arena, "%s%s", path, rest), API_NO_BODY, err);
    *out = api.reply;
    return fetched;
}

static bool learn_sandbox(struct subject *subject, struct err *err)
{
    yyjson_val *settings;
    if (subject->record)
        return true;
    if (!fetch(subject, "", &subject->record, err) || !fetch(subject, "/settings", &settings, err))
        return false;
    yyjson_val *ranges = yyjson_obj_get(yyjson_obj_get(settings, "settings"),
                                        setting_kinds[SETTING_TRUSTED_PRIVATE_RANGES].key);
    subject->conditions.trusted_ranges = json_str(yyjson_obj_get(ranges, "value"));
    subject->workdir = yyjson_get_str(yyjson_obj_get(subject->record, "workdir"));
    return true;
}

bool subject_adopt(struct subject *subject, const struct policy *policy, struct err *err)
{
    subject->policy = policy_retain(policy);
    subject->written = *policy;
    if (subject->sandbox && !learn_sandbox(subject, err))
        return false;
    if (!subject->sandbox) {
        struct pathwalk here = {0};
        if (pathwalk_from_here(&here, "."))
            subject->workdir = arena_cstr(subject->arena, str_from(here.real));
    }
    struct msg_resolved found;
    if (!resolve(subject, policy_literal_binaries(policy, subject->arena), &found, err))
        return false;
    if (!binaries_answer(policy, &found, subject->arena, &subject->binaries))
        return fail(err, "cannot find the policy's binaries; try again");
    subject->conditions.aliases = subject->binaries.aliases;
    subject->conditions.alias_count = subject->binaries.alias_count;
    subject->conditions.now = clock_wall_ms() / 1000;
    subject->judge = subject_judge_other(subject, policy);
    return true;
}

struct judge *subject_judge_other(const struct subject *subject, const struct policy *policy)
{
    AUTO_GATES struct gates *gates = gates_compile_under(policy, &subject->conditions);
    return judge_new(gates, subject->keyring);
}

static bool load_from_sandbox(struct subject *subject, struct err *err)
{
    yyjson_val *revision;
    if (!learn_sandbox(subject, err) || !fetch(subject, "/policy", &revision, err) ||
        !fetch(subject, "/proposals?status=approved", &subject->approvals, err))
        return false;
    if (*json_get_text(revision, "error"))
        report("this policy is not in force, as it failed to load: %s",
               json_get_text(revision, "error"));
    subject->file = yyjson_get_str(yyjson_obj_get(subject->record, "policy_file"));
    /* The file only lends its line numbers, to the rules that it still has. */
    if (subject->file && !policy_load(subject->file, &subject->on_disk, &(struct err){""}))
        subject->on_disk = NULL;

    AUTO_BUF struct buf text = {0};
    for (int i = 0; i < POLICY_HEADING_LINES; i++)
        buf_add_char(&text, '\n');
    buf_add(&text, json_str(yyjson_obj_get(subject->record, "policy")));
    return policy_parse_effective(
        arena_printf(subject->arena, "policy get %s --full", subject->sandbox), buf_str(&text),
        &subject->base, err);
}

bool subject_load(struct subject *subject, struct args *args, const char *sandbox, struct err *err)
{
    subject->sandbox = sandbox;
    if (sandbox && args_has(args, "policy"))
        return fail(err, "both sandbox '%s' and --policy were given; name one of them", sandbox);
    struct project project;
    if (sandbox ? !load_from_sandbox(subject, err)
                : !project_find(&args->arena, NULL, &project, err) ||
                      !launch_policy_base(args, &project, &subject->base, &subject->file, err))
        return false;
    struct policy_edit edit = policy_edit_begin(subject->arena, subject->base);
    edit.effective = sandbox != NULL;
    AUTO_POLICY const struct policy *changed = NULL;
    if (!launch_policy_edit(args, &edit, &changed, err))
        return false;
    if (!subject_adopt(subject, changed ? changed : subject->base, err))
        return false;
    subject->written = edit.draft;
    yyjson_arr_iter files = yyjson_arr_iter_with(yyjson_obj_get(subject->record, "preset_files"));
    for (yyjson_val *file; (file = yyjson_arr_iter_next(&files));)
        policy_need(subject->arena, &edit.needs.read_only_files, json_str(file).ptr);
    subject->preset_files = edit.needs.read_only_files;
    return true;
}

void subject_free(struct subject *subject)
{
    judge_free(subject->judge);
    keyring_free(subject->keyring);
    policy_release(subject->policy);
    policy_release(subject->base);
    policy_release(subject->on_disk);
    map_free(&subject->resolved);
}
