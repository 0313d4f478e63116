/* `policy explain --read` and `--write`. The answer is read from the plan of the fence. */
#include "cli/policy/explain.h"

#include "base/file.h"
#include "base/paths.h"
#include "base/pathwalk.h"
#include "cli/output.h"
#include "drivers/spec.h"
#include "policy/files.h"

#include <unistd.h>

struct inquest {
    struct subject *subject;
    const char *path;
    bool write;
    struct spec_verdict verdict;
    struct citation at;
    const char *change;
};

static void protect(struct arena *arena, const char ***list, const char *path)
{
    struct pathwalk file = {0};
    if (path && pathwalk_from_here(&file, path))
        policy_need(arena, list, arena_cstr(arena, str_from(file.real)));
}

static bool ask(const struct inquest *in, const struct policy *policy, struct spec_verdict *out,
                struct err *err)
{
    const struct subject *subject = in->subject;
    const char **sources = NULL;
    protect(subject->arena, &sources, subject->file);
    for (const char **file = subject->preset_files; file && *file; file++)
        protect(subject->arena, &sources, *file);
    const struct spec_request request = {
        .policy = policy,
        .workdir = subject->workdir,
        .protect = sources ?: (const char *[]){NULL},
        .toolchains =
            !subject->sandbox || yyjson_is_true(yyjson_obj_get(subject->record, "transient")),
        .search_path = getenv("PATH")};
    struct spec spec;
    if (!spec_plan(&request, subject->arena, &spec, err))
        return false;
    *out = spec_explain(&spec, subject->arena, in->path, in->write);
    return true;
}

static bool is_cause(struct str cause, struct str list, struct str entry)
{
    if (!str_consume(&cause, list) || !str_consume(&cause, STR(" entry ")))
        return false;
    return str_consume(&entry, cause) && (!entry.len || str_eq(entry, STR("/")));
}

/* The line of the policy's file that has the deciding entry; 0 if none has. */
static uint32_t find_line(const struct subject *subject, struct str cause)
{
    AUTO_BUF struct buf text = {0};
    struct doc_node root;
    struct err ignored;
    if (!subject->file || !file_read(subject->file, DOC_BYTES_MAX, &text, &ignored) ||
        !doc_parse(subject->arena, subject->file, buf_str(&text), &root, &ignored))
        return 0;
    const struct doc_node *lists = doc_get(&root, "filesystem_policy");
    for (size_t i = 0; lists && i < lists->count; i++) {
        const struct doc_node *list = &lists->items[i];
        if (str_eq(list->key, STR("include_workdir")) && str_eq(cause, STR("the work directory")))
            return list->at.line;
        FOR_EACH(entry, *list)
            if (is_cause(cause, list->key, entry->text))
                return entry->at.line;
    }
    return 0;
}

/* Tries listing the path. */
static const char *find_change(const struct inquest *in)
{
    struct arena *arena = in->subject->arena;
    if (!in->verdict.listing_helps)
        return in->at.line ? "remove that entry, or narrow it" : NULL;
    const char *path = in->verdict.path, *list = in->write ? "read_write" : "read_only";
    if (access(path, F_OK) != 0)
        return arena_printf(arena,
                            "only what exists can be shared; create it on the host, and add it to "
                            "filesystem_policy.%s",
                            list);
    struct policy_edit edit = policy_edit_begin(arena, in->subject->policy);
    edit.effective = true;
    struct policy_filesystem *files = &edit.draft.filesystem;
    filesystem_spell_out(arena, files);
    texts_add(arena, in->write ? &files->read_write : &files->read_only, str_from(path));
    AUTO_POLICY const struct policy *changed = NULL;
    struct spec_verdict then;
    struct err why;
    if (!policy_edit_finish(&edit, &changed, &why) || !ask(in, changed, &then, &why))
        return arena_printf(arena, "listing %s is refused: %s", path, why.text);
    if (!then.allowed)
        return arena_printf(arena, "listing %s is not enough: %s", path, then.cause);
    return arena_printf(arena, "add %s to filesystem_policy.%s, or run with --%s %s", path, list,
                        in->write ? "write" : "read", path);
}

static const char *reason_for(const struct inquest *in)
{
    const struct spec_verdict *verdict = &in->verdict;
    const char *state = "hidden by";
    if (!verdict->entry)
        state = "not in the sandbox:";
    else if (verdict->own && verdict->allowed)
        state = "the sandbox's and not the host's:";
    else if (verdict->allowed)
        state = in->write ? "writable by" : "readable by";
    else if (verdict->entry->kind != SPEC_HIDDEN)
        state = "read-only by";
    return arena_printf(in->subject->arena, "%s is %s %s", verdict->path, state, verdict->cause);
}

/* Files have one kind of near miss. NULL if this is not it. */
static const char *near_miss(const struct inquest *in)
{
    return in->verdict.entry && in->verdict.listing_helps
               ? "lists this path for reading but not for writing"
               : NULL;
}

static yyjson_val *as_json(const struct inquest *in)
{
    struct json root = json_object(in->subject->arena);
    json_add_text(root, "verdict", in->verdict.allowed ? "allow" : "deny");
    json_add_text(root, "layer", NULL);
    json_add_text(root, "rule", in->verdict.entry ? in->verdict.cause : NULL);
    explain_add_citation(root, &in->at);
    json_add_text(root, "reason", reason_for(in));
    json_add_text(root, "path", in->verdict.path);
    struct json misses = json_add_array(root, "near_misses");
    if (near_miss(in)) {
        struct json miss = json_add_object(misses, NULL);
        json_add_text(miss, "rule", in->verdict.cause);
        json_add_text(miss, "failed", "access");
        json_add_text(miss, "reason", near_miss(in));
        explain_add_citation(miss, &in->at);
    }
    if (in->change)
        json_add_text(json_add_object(root, "change"), "text", in->change);
    else
        json_add_text(root, "change", NULL);
    return json_freeze(root);
}

static void print(const struct inquest *in)
{
    output_line(stdout, "Request:   %s %s", in->write ? "write" : "read", in->verdict.path);
    output_line(stdout, "Verdict:   %s", in->verdict.allowed ? "allow" : "deny");
    if (in->at.line)
        output_line(stdout, "Rule:      %s (%s)", in->verdict.cause,
                    citation_text(in->subject->arena, &in->at));
    output_line(stdout, "Reason:    %s", reason_for(in));
    if (near_miss(in))
        output_line(stdout, "Near miss: %s %s", in->verdict.cause, near_miss(in));
    if (in->change)
        output_line(stdout, "Change:    %s", in->change);
}

static bool check_question(const struct inquest *in, struct err *err)
{
    if (*json_get_text(in->subject->record, "image"))
        return fail(err,
                    "sandbox '%s' has an image's files and not the host's; try the path with "
                    "'ultari sandbox exec'",
                    in->subject->sandbox);
    return (in->path[0] && strlen(in->path) < PATH_MAX) ||
           fail(err, "the path is empty or too long; give that of a file or folder");
}

int explain_file(struct args *args, struct subject *subject, struct err *err)
{
    struct inquest in = {.subject = subject, .write = args_has(args, "write")};
    in.path = args_value(args, in.write ? "write" : "read");
    const char *home = paths_user_home();
    if (home && (strcmp(in.path, "~") == 0 || str_starts(str_from(in.path), STR("~/"))))
        in.path = arena_printf(subject->arena, "%s%s", home, in.path + 1);
    if (!check_question(&in, err) || !ask(&in, subject->policy, &in.verdict, err))
        return EXPLAIN_FAILED;
    uint32_t line = find_line(subject, str_from(in.verdict.cause));
    if (line)
        in.at = (struct citation){subject->file, line, "own", NULL};
    in.change = in.verdict.allowed ? NULL : find_change(&in);
    if (!output_structured(args, as_json(&in)))
        print(&in);
    return in.verdict.allowed ? EXPLAIN_ALLOWED : EXPLAIN_DENIED;
}
