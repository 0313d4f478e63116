/* profile lint, import, update, delete and new. */
#include "base/small_file.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/provider/profile_fetch.h"
#include "cli/provider/profile_files.h"
#include "providers/builtin.h"

#include <errno.h>

static int lint(struct args *args, struct err *err)
{
    struct profile_documents documents;
    int code = profile_files_load(args, args_value(args, "file"), &documents, err);
    FOR_EACH(document, documents) {
        output_line(stdout, "%s: valid", document->profile.file);
        profile_print_capabilities(&args->arena, &document->profile);
    }
    return code;
}

static void add_document(struct json out, const struct profile_document *document)
{
    json_add_text(out, "file", document->profile.file);
    json_add_str(out, "text", document->text);
}

static void print_stored(struct args *args, const struct profile *profile, yyjson_val *reply)
{
    bool replaced = yyjson_is_true(yyjson_obj_get(reply, "replaced"));
    output_line(stdout, "✓ %s profile %s", replaced ? "Updated" : "Imported", profile->id.ptr);
    profile_print_capabilities(&args->arena, profile);
    if (yyjson_is_true(yyjson_obj_get(reply, "hides_builtin")))
        report("warning: '%s' hides the built-in profile of that id; 'ultari profile delete %s' "
               "brings it back",
               profile->id.ptr, profile->id.ptr);
}

static int import(struct args *args, struct err *err)
{
    struct profile_documents documents;
    int code = profile_files_load(args, args_value(args, "file"), &documents, err);
    if (code)
        return code;
    struct json body = json_object(&args->arena), files = json_add_array(body, "files");
    json_add_bool(body, "replace", args_has(args, "replace"));
    FOR_EACH(document, documents)
        add_document(json_add_object(files, NULL), document);
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "POST", profile_path(&api, NULL, args_has(args, "global")), body, err))
        return EXIT_FAILURE;
    for (size_t i = 0; i < documents.count; i++)
        print_stored(args, &documents.items[i].profile,
                     yyjson_arr_get(yyjson_obj_get(api.reply, "profiles"), i));
    return EXIT_SUCCESS;
}

static int update(struct args *args, struct err *err)
{
    struct profile_documents documents;
    int code = profile_files_load(args, args_value(args, "file"), &documents, err);
    if (code)
        return code;
    struct json body = json_object(&args->arena);
    add_document(body, documents.items);
    AUTO_API struct api api = {.arena = &args->arena};
    const char *path = profile_path(&api, args_operand(args, 0), args_has(args, "global"));
    if (!api_call(&api, "PUT", path, body, err))
        return EXIT_FAILURE;
    print_stored(args, &documents.items->profile, api.reply);
    return EXIT_SUCCESS;
}

static int delete_each(struct args *args, struct err *err)
{
    (void)err;
    int code = EXIT_SUCCESS;
    AUTO_API struct api api = {.arena = &args->arena};
    for (size_t i = 0; i < args->operand_count; i++) {
        const char *path = profile_path(&api, args->operands[i], args_has(args, "global"));
        struct err cause;
        if (api_call(&api, "DELETE", path, API_NO_BODY, &cause)) {
            output_line(stdout, "✓ Deleted profile %s", args->operands[i]);
        } else {
            report("%s", cause.text);
            code = EXIT_FAILURE;
        }
    }
    return code;
}

static bool write_scaffold(const char *id, const char *path, struct err *err)
{
    if (!profile_check_id(str_from(id), err))
        return false;
    AUTO_BUF struct buf text = {0};
    builtin_scaffold(&text, id);
    return small_file_create(path, 0666, buf_str(&text)) ||
           (errno == EEXIST ? fail(err, "%s exists already; move it, or choose another id", path)
                            : fail_errno(err, "cannot write %s", path));
}

static int scaffold(struct args *args, struct err *err)
{
    const char *id = args_operand(args, 0), *path = arena_printf(&args->arena, "%s.lua", id);
    if (!write_scaffold(id, path, err))
        return EXIT_FAILURE;
    output_line(stdout, "✓ Wrote %s; edit it, then run 'ultari profile test -f %s'", path, path);
    return EXIT_SUCCESS;
}

#define SOURCE_FLAGS \
    PROFILE_FILE_FLAG(false), \
        {.name = "from", \
         .value = "DIR", \
         .excludes = "file|url", \
         .help = "Each profile in a folder"}, \
    { \
        .name = "url", .value = "URL", .excludes = "file", .help = "A profile to download" \
    }

const struct command command_profile_lint = {
    .name = "lint",
    .summary = "Check profile files, and name the keys that would be ignored",
    .flags = (const struct flag[]){SOURCE_FLAGS, PROFILE_GLOBAL_FLAG, {0}},
    .example = "profile lint -f acme.lua",
    .run = lint,
};

const struct command command_profile_import = {
    .name = "import",
    .summary = "Add profiles from files",
    .flags =
        (const struct flag[]){
            SOURCE_FLAGS,
            {.name = "replace", .help = "Replace a profile that has the same id"},
            PROFILE_GLOBAL_FLAG,
            {0},
        },
    .example = "profile import -f acme.lua --replace",
    .run = import,
};

const struct command command_profile_update = {
    .name = "update",
    .summary = "Replace a profile by an edited export",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .flags = (const struct flag[]){PROFILE_FILE_FLAG(true), PROFILE_GLOBAL_FLAG, {0}},
    .example = "profile update acme -f acme.yaml",
    .run = update,
};

const struct command command_profile_delete = {
    .name = "delete",
    .summary = "Remove imported profiles",
    .operands = "ID...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = (const struct flag[]){PROFILE_GLOBAL_FLAG, {0}},
    .example = "profile delete acme",
    .run = delete_each,
};

const struct command command_profile_new = {
    .name = "new",
    .summary = "Write ID.lua, a first profile to edit",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .example = "profile new acme",
    .run = scaffold,
};
