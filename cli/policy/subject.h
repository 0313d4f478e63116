/* The policy that a command asks about, ready to be asked: a sandbox's or a file's, with what the
 * command line adds to it.
 *
 *     AUTO_SUBJECT struct subject subject = {.arena = &args->arena};
 *     ok = subject_load(&subject, args, sandbox_or_null, err) &&
 *          subject_ask(&subject, &(struct question){.binary = b, .url = u}, &answer, err);
 */
#pragma once

#include "base/map.h"
#include "cli/launch/policy.h"
#include "proxy/judge.h"
#include "supervisor/binaries.h"

/* Of a command for which 1 is an answer, when it has none to give. */
enum { EXIT_TROUBLE = 2 };

struct subject {
    struct arena *arena;
    const char *sandbox;       /* or NULL */
    yyjson_val *record;        /* the gateway's, of the sandbox */
    const char *file;          /* that the policy came from, or NULL */
    const char *workdir;       /* the host folder that it would share, or NULL */
    const char **preset_files; /* that its presets and tiers came from; ends with NULL or is NULL */
    const struct policy *policy;
    struct binaries binaries; /* what its entries lead to, and those that can match nothing */
    struct gates_conditions conditions;
    struct judge *judge;

    /* Private. */
    const struct policy *base, *on_disk;
    struct policy written; /* `policy`, with the places where its parts were written */
    struct keyring *keyring;
    struct map resolved;
    yyjson_val *approvals;
};

/* With a sandbox, the policy that it runs under; else that of --policy, or the one that `run` would
 * take. Either way the command's LAUNCH_POLICY_FLAGS add to it, so it must have them. */
MUST_USE bool subject_load(struct subject *subject, struct args *args, const char *sandbox,
                           struct err *err);
/* For a policy that is at hand, which is retained. Set `sandbox` first to have its binaries found
 * there, and its settings and providers' keys count. */
MUST_USE bool subject_adopt(struct subject *subject, const struct policy *policy, struct err *err);
void subject_free(struct subject *subject);
#define AUTO_SUBJECT CLEANUP(subject_free)

bool subject_is_running(const struct subject *subject);
/* A judge of a policy that is much like it, under the same conditions. The caller frees it. */
struct judge *subject_judge_other(const struct subject *subject, const struct policy *policy);

/* Makes its binary and parents what the proxy would see: the real file behind a link or a bare
 * name, or the interpreter of a script. A path that does not exist stays. */
MUST_USE bool subject_identify(struct subject *subject, struct question *question, struct err *err);
/* subject_identify, then judge_ask. For paths from a log, judge_ask alone will do. */
MUST_USE bool subject_ask(struct subject *subject, const struct question *question,
                          struct answer *out, struct err *err);
