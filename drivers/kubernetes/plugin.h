/* Runs a kubeconfig's credential plugin beside the loop. It has this process's environment and no
 * input, and what it says on its standard error is shown if it fails. */
#pragma once

#include "base/loop.h"
#include "drivers/kubernetes/kubeconfig.h"

enum { PLUGIN_LIMIT_MS = 120000, PLUGIN_OUTPUT_MAX = 1 << 20 };

struct plugin_run;

struct plugin_credential {
    struct str token, certificate, key; /* the token or the pair may be empty */
    uint64_t expires_ms;                /* since the epoch; 0 for never */
};

/* Gets a credential, or NULL and what went wrong; both last only for the call. The run is over by
 * then and must not be cancelled. */
typedef void plugin_done(void *owner, const struct plugin_credential *credential,
                         const char *error);

/* Borrows `config`. `done` is called once, from the loop, never from inside this call. */
struct plugin_run *plugin_start(struct loop *loop, const struct kubeconfig *config,
                                unsigned limit_ms, plugin_done *done, void *owner);
/* Kills the plugin; `done` will not be called. NULL is ignored. */
void plugin_cancel(struct plugin_run *run);

/* Reads an ExecCredential. err never quotes it. */
MUST_USE bool plugin_parse(struct arena *arena, const char *api_version, struct str output,
                           struct plugin_credential *out, struct err *err);
