/* Runs a profile's functions on made-up keys, with a mock in place of the host and the network. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/provider/profile_fetch.h"
#include "cli/provider/profile_files.h"
#include "cli/provider/source.h"
#include "plugins/message.h"
#include "providers/profile_call.h"
#include "providers/profile_resolve.h"

struct trial {
    struct arena *arena;
    struct profile profile;
    yyjson_val *config;
    size_t failures;
};

static void add_entries(struct json out, const struct doc_node *map)
{
    for (size_t i = 0; map && map->kind == DOC_MAP && i < map->count; i++)
        if (!yyjson_mut_obj_get(out.value, map->items[i].key.ptr))
            json_add_str(out, map->items[i].key.ptr, map->items[i].text);
}

static void add_made_up(struct trial *trial, struct json out, struct str name)
{
    if (!yyjson_mut_obj_get(out.value, name.ptr))
        json_add_text(out, name.ptr, arena_printf(trial->arena, "made-up-%s", name.ptr));
}

static struct json context_of(struct trial *trial, enum profile_function function)
{
    const struct profile *profile = &trial->profile;
    struct json context = profile_context(trial->arena, profile, trial->config);
    if (function == PROFILE_DISCOVER)
        return context;
    struct json credentials = json_add_object(context, "credentials");
    add_entries(credentials, doc_get(&profile->test, "credentials"));
    FOR_EACH(credential, profile->credentials)
        add_made_up(trial, credentials, credential->name);
    return context;
}

static void run_function(struct trial *trial, enum profile_function function, struct json context)
{
    AUTO_BUF struct buf uses = {0}, result = {0};
    struct profile_call call = {&trial->profile, function, context, &uses};
    yyjson_val *value;
    struct err err;
    bool ok = profile_call_wait(trial->arena, &call, &value, &err);
    /* It may hold bytes that JSON cannot. */
    struct json shown = json_object(trial->arena);
    if (ok) {
        shown.value = yyjson_val_mut_copy(shown.doc, value);
        message_write(&result, shown);
        result.len--;
    }
    output_line(stdout, "%s %s: %s", ok ? "✓" : "✗", profile_function_name(function),
                ok ? buf_cstr(&result) : err.text);
    if (uses.len)
        output_block(buf_str(&uses), 4);
    trial->failures += !ok;
}

static void try_refresh(struct trial *trial)
{
    size_t tried = 0;
    FOR_EACH(credential, trial->profile.credentials) {
        if (credential->refresh.strategy != STRATEGY_SCRIPT)
            continue;
        struct json context = context_of(trial, PROFILE_REFRESH);
        struct json material = json_add_object(context, "material");
        json_add_str(context, "credential", credential->name);
        add_entries(material, doc_get(&trial->profile.test, "material"));
        FOR_EACH(item, credential->refresh.material)
            add_made_up(trial, material, item->name);
        run_function(trial, PROFILE_REFRESH, context);
        tried++;
    }
    if (!tried)
        puts(
            "✗ refresh: it is never called; give a credential refresh = { strategy = \"script\" }");
    trial->failures += !tried;
}

static void try_sign(struct trial *trial)
{
    const struct profile *profile = &trial->profile;
    struct json context = context_of(trial, PROFILE_SIGN);
    struct json request = json_add_object(context, "request");
    const struct policy_endpoint *first =
        profile->endpoints.count ? profile->endpoints.items : NULL;
    json_add_text(request, "method", "POST");
    json_add_str(request, "host", first ? first->host.text : STR("api.example.com"));
    json_add_int(request, "port", first ? first->ports.items[0] : 443);
    json_add_text(request, "path", "/v1/example");
    json_add_text(request, "query", "a=1");
    json_add_text(json_add_object(request, "headers"), "content-type", "application/json");
    if (profile->sign_body)
        json_add_text(request, "body", "{}");
    run_function(trial, PROFILE_SIGN, context);
}

static void print_resolved(const struct profile *profile)
{
    output_line(stdout, "✓ %s loads", profile->id.ptr);
    FOR_EACH(endpoint, profile->endpoints)
        output_line(stdout, "    endpoint %s:%u%.*s", endpoint->host.text.ptr,
                    endpoint->ports.items[0], STR_ARG(endpoint->path.text));
    FOR_EACH(pair, profile->env)
        output_line(stdout, "    variable %s=%s", pair->key.ptr, pair->value.ptr);
    FOR_EACH(credential, profile->credentials)
        if (credential->placeholder.len)
            output_line(stdout, "    placeholder of %s: %s", credential->name.ptr,
                        credential->placeholder.ptr);
}

static bool read_config(struct args *args, const struct profile *profile, yyjson_val **out,
                        struct err *err)
{
    struct json config = json_object(&args->arena);
    if (!source_pairs(args, "config", config, err))
        return false;
    add_entries(config, doc_get(&profile->test, "config"));
    *out = json_freeze(config);
    return true;
}

static int load(struct args *args, struct profile *out, struct err *err)
{
    const char *operand = args_operand(args, 0);
    if (!operand == !args_has(args, "file")) {
        err_set(err, "name one profile: by its id, or with -f FILE");
        return EXIT_USAGE;
    }
    /* No id has a dot. */
    if (operand && !strchr(operand, '.')) {
        AUTO_API struct api api = {.arena = &args->arena};
        return !profile_fetch_unresolved(&api, operand, args_has(args, "global"), out, err);
    }
    struct profile_documents documents;
    int code =
        profile_files_load(args, operand ? operand : args_value(args, "file"), &documents, err);
    if (!code)
        *out = documents.items->profile;
    return code;
}

static int test(struct args *args, struct err *err)
{
    struct profile written;
    int code = load(args, &written, err);
    if (code)
        return code;
    PROFILE_EVALUATOR(evaluator);
    struct trial trial = {.arena = &args->arena};
    if (!read_config(args, &written, &trial.config, err) ||
        !profile_resolve(&args->arena, &evaluator, &written, trial.config, &trial.profile, err))
        return EXIT_FAILURE;
    print_resolved(&trial.profile);
    for (enum profile_function each = PROFILE_DISCOVER; each <= PROFILE_VERIFY; each++)
        if (profile_has(&written, each))
            run_function(&trial, each, context_of(&trial, each));
    if (profile_has(&written, PROFILE_REFRESH))
        try_refresh(&trial);
    if (profile_has(&written, PROFILE_SIGN))
        try_sign(&trial);
    return trial.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_profile_test = {
    .name = "test",
    .summary = "Run a profile's functions against a mock, with made-up keys",
    .operands = "[ID|FILE]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            PROFILE_FILE_FLAG(false),
            {.name = "config", .value = "KEY=VALUE", .repeats = true, .help = "As for a provider"},
            PROFILE_GLOBAL_FLAG,
            {0},
        },
    .example = "profile test -f acme.lua --config base_url=https://llm.example.com",
    .run = test,
};
