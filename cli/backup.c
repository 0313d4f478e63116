/* `backup` and `restore`. */
#include "gateway/backup.h"
#include "cli/backup_file.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/passphrase.h"
#include "cli/provider/source.h"
#include "gateway/client.h"

static void print_summary(const char *path, yyjson_val *reply)
{
    AUTO_BUF struct buf counts = {0};
    size_t i, count;
    yyjson_val *all = yyjson_obj_get(reply, "counts"), *key, *value;
    yyjson_obj_foreach(all, i, count, key, value)
        if (yyjson_get_int(value))
            buf_printf(&counts, "%s%s %d", counts.len ? ", " : "", yyjson_get_str(key),
                       yyjson_get_int(value));
    output_line(stdout, "✓ Wrote %s (%s)", path, counts.len ? buf_cstr(&counts) : "empty");
    all = yyjson_obj_get(reply, "left_out");
    yyjson_arr_foreach(all, i, count, value)
        report("left out %s, which may hold a secret; --with-keys takes it, under a passphrase",
               yyjson_get_str(value));
}

static bool save(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *path = args_operand(args, 0), *secret = NULL;
    bool replace = args_has(args, "replace");
    struct json backup = json_object(&args->arena), body = json_object(&args->arena);
    if (!backup_file_check_target(path, replace, err) ||
        (args_has(args, "with-keys") && !backup_file_new_secret(args, backup, &secret, err)))
        return false;
    json_add_text(body, "secret", secret);
    if (!api_call(&api, "POST", "/v1/backup", body, err))
        return false;
    const char *part = secret ? "sealed" : "contents";
    json_add_copy(backup, part, yyjson_obj_get(api.reply, part));
    if (!backup_file_write(&args->arena, path, replace, backup, err))
        return false;
    print_summary(path, api.reply);
    return true;
}

static int run_backup(struct args *args, struct err *err)
{
    if (args_has(args, "passphrase-file") && !args_has(args, "with-keys")) {
        err_set(err, "only a backup with keys has a passphrase; add --with-keys");
        return EXIT_USAGE;
    }
    source_guard();
    return save(args, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool print_policy(yyjson_val *policies, const char *name, struct err *err)
{
    struct str text = json_str(yyjson_obj_get(policies, name));
    output_block(text, 0);
    return text.len ||
           fail(err, "the backup has no policy of a sandbox '%.80s'; --dry-run lists those it has",
                name);
}

static bool request_restore(struct args *args, struct api *api, yyjson_val *contents, bool dry_run,
                            struct err *err)
{
    const char *unless_replace = args_has(args, "keep") ? "keep" : "refuse";
    struct json body = json_object(&args->arena);
    json_add_copy(body, "contents", contents);
    json_add_text(body, "conflicts", args_has(args, "replace") ? "replace" : unless_replace);
    json_add_texts(body, "skip", args_values(args, "skip"));
    json_add_bool(body, "dry_run", dry_run);
    return api_call(api, "POST", "/v1/restore", body, err);
}

/* A setting's value, as one can run a command or open addresses. */
static const char *detail_of(struct arena *arena, yyjson_val *contents, struct str title)
{
    enum setting setting;
    struct err unknown;
    if (!str_consume(&title, STR("setting/")) || !setting_find(title.ptr, &setting, &unknown))
        return "";
    const char *value = json_get_text(yyjson_obj_get(contents, "setting"), title.ptr);
    return arena_printf(arena, " = %s", setting_shown(arena, setting, value));
}

/* Returns how many items it would write. */
static size_t print_plan(struct arena *arena, yyjson_val *contents, yyjson_val *actions)
{
    size_t i, count, writes = 0;
    yyjson_val *key, *value;
    yyjson_obj_foreach(actions, i, count, key, value) {
        output_line(stdout, "%-8s %s%s", json_str(value).ptr, json_str(key).ptr,
                    detail_of(arena, contents, json_str(key)));
        writes += str_choice("add|replace", json_str(value)) >= 0;
    }
    yyjson_val *policies = yyjson_obj_get(contents, BACKUP_SANDBOX_POLICIES);
    yyjson_obj_foreach(policies, i, count, key, value)
        output_line(stdout, "%-8s " BACKUP_SANDBOX_POLICIES "/%s (--policy-of %s prints it)",
                    "carry", json_str(key).ptr, json_str(key).ptr);
    (void)fflush(stdout);
    return writes;
}

static bool restore(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *sandbox = args_value(args, "policy-of");
    yyjson_val *contents;
    if (!backup_file_read(args, args_operand(args, 0), &contents, err))
        return false;
    if (sandbox)
        return print_policy(yyjson_obj_get(contents, BACKUP_SANDBOX_POLICIES), sandbox, err);
    if (!request_restore(args, &api, contents, true, err))
        return false;
    size_t writes = print_plan(&args->arena, contents, yyjson_obj_get(api.reply, "actions"));
    if (!writes || args_has(args, "dry-run"))
        return puts("Nothing was changed.") >= 0;
    if (!choose_confirm(args, "make these changes, which apply to every sandbox", err) ||
        !request_restore(args, &api, contents, false, err))
        return false;
    output_line(stdout, "✓ Restored %zu item%s", writes, writes == 1 ? "" : "s");
    return true;
}

static int run_restore(struct args *args, struct err *err)
{
    source_guard();
    return restore(args, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_backup = {
    .name = "backup",
    .summary = "Write policies, profiles, hooks and settings to one file",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "with-keys", .help = "Also providers and their keys, under a passphrase"},
            PASSPHRASE_FLAG,
            {.name = "replace", .help = "Replace FILE if it exists"},
            {0},
        },
    .example = "backup laptop.json",
    .run = run_backup,
};

const struct command command_restore = {
    .name = "restore",
    .summary = "Take in a backup, all of it or nothing",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "replace",
             .excludes = "keep",
             .help = "Where this host has its own, take the backup's"},
            {.name = "keep", .help = "Where this host has its own, keep it"},
            {.name = "skip",
             .value = "ITEM",
             .repeats = true,
             .help = "Leave out an item, such as setting/vm_kernel"},
            {.name = "dry-run", .help = "Check it and show what would change"},
            {.name = "yes", .help = "Do not ask"},
            {.name = "policy-of",
             .value = "NAME",
             .excludes = "replace|keep|skip|dry-run",
             .help = "Only print the policy that this sandbox had"},
            PASSPHRASE_FLAG,
            {0},
        },
    .example = "restore laptop.json",
    .run = run_restore,
};
