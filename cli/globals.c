#include "cli/globals.h"

#define ONE_GATEWAY "there is one gateway, the local one, which starts by itself"
#define ONE_USER "a gateway serves only the user who runs it, so there is no login"
#define ONE_WORKSPACE "there is only the workspace 'default'; set ULTARI_HOME to keep state apart"
#define NO_TEMPLATES "there are no templates; give the options to 'sandbox create' itself"
#define NO_SERVICES "sandboxes get no public URLs; reach a port with 'forward start'"
#define NO_SSH "sandboxes run no SSH server; use 'sandbox connect', or edit a --workdir on the host"

const struct flag global_flags[] = {
    {.name = "gateway", .letter = 'g', .value = "NAME", .help = "Can only be 'local'"},
    {.name = "workspace", .value = "NAME", .help = "Can only be 'default'"},
    {.name = "color",
     .value = "WHEN",
     .choices = "auto|always|never",
     .help = "Accepted for scripts; the output is plain"},
    {.name = "verbose", .letter = 'v', .help = "Accepted for scripts; adds nothing"},
    {.name = "gateway-insecure"},
    REFUSED_FLAG("gateway-endpoint", ONE_GATEWAY "; leave it out"),
    REFUSED_FLAG("all-workspaces", ONE_WORKSPACE),
    REFUSED_FLAG("template", NO_TEMPLATES),
    REFUSED_FLAG("gpu", "sandboxes get no GPU; run the model on the host and allow "
                        "host.openshell.internal"),
    REFUSED_FLAG("driver-config-json", "a driver takes no options of its own, which could open the "
                                       "fence; use --cpu, --memory and the policy"),
    REFUSED_FLAG("editor", NO_SSH),
    REFUSED_FLAG("expose", NO_SERVICES),
    REFUSED_FLAG("expose-authorization-mode", NO_SERVICES),
    REFUSED_FLAG("from-oidc-token", ONE_USER "; use --credential"),
    REFUSED_FLAG("from-gcloud-adc", "cloud logins are not read; use --credential"),
    {0},
};

static const struct {
    const char *parent, *words, *why;
} refused_commands[] = {
    {"ultari", "workspace|ws", ONE_WORKSPACE},
    {"ultari", "whoami", ONE_USER "; see 'status'"},
    {"ultari", "service|svc", NO_SERVICES},
    {"ultari", "ssh-proxy", NO_SSH},
    {"ultari", "inference", "models are not routed; give the sandbox a --provider"},
    {"gateway", "add|remove", ONE_GATEWAY "; leave this step out"},
    {"gateway", "login|logout", ONE_USER "; leave this step out"},
    {"sandbox", "template", NO_TEMPLATES},
    {"sandbox", "ssh-config", NO_SSH},
};

const char *globals_refusal(const char *parent, const char *word)
{
    for (size_t i = 0; i < ARRAY_LEN(refused_commands); i++)
        if (strcmp(parent, refused_commands[i].parent) == 0 &&
            str_choice(refused_commands[i].words, str_from(word)) >= 0)
            return refused_commands[i].why;
    return NULL;
}

/* OpenShell's installer calls its local gateway "openshell". */
#define GATEWAY_NAMES "local|openshell"

bool globals_check_gateway(const char *name, struct err *err)
{
    return str_choice(GATEWAY_NAMES, str_from(name)) >= 0 ||
           fail(err, "there is no gateway '%s': " ONE_GATEWAY "; name 'local'", name);
}

static const struct {
    const char *flag, *variable;
    const char *allowed; /* NULL for nothing */
    const char *why;
} scopes[] = {
    {"gateway", "OPENSHELL_GATEWAY", GATEWAY_NAMES, ONE_GATEWAY "; name 'local', or none"},
    {"gateway-endpoint", "OPENSHELL_GATEWAY_ENDPOINT", NULL, ONE_GATEWAY "; unset the variable"},
    {"workspace", "OPENSHELL_WORKSPACE", "default", ONE_WORKSPACE},
};

bool globals_check(const struct args *args, struct err *err)
{
    for (size_t i = 0; i < ARRAY_LEN(scopes); i++) {
        const char *given = args_value(args, scopes[i].flag);
        const char *value = given || args->command->offline ? given : getenv(scopes[i].variable);
        if (!value || !value[0] ||
            (scopes[i].allowed && str_choice(scopes[i].allowed, str_from(value)) >= 0))
            continue;
        if (given)
            return fail(err, "--%s %s is not supported: %s", scopes[i].flag, value, scopes[i].why);
        return fail(err, "the value of %s is not supported: %s", scopes[i].variable, scopes[i].why);
    }
    return true;
}
