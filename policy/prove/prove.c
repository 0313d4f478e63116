#include "policy/prove/prove.h"

#include "policy/files.h"
#include "policy/load.h"
#include "policy/print.h"
#include "policy/prove/compare.h"

/* Each check is true if it has found a counterexample, which beats any doubt. */
struct inquiry {
    struct comparison comparison;
    struct arena *arena;
    const struct policy *candidate, *boundary;
    struct proof proof;
};

/* The first doubt stands. */
static void doubt(struct inquiry *q, enum proof_result result, const char *code, const char *reason)
{
    if (q->proof.result == PROOF_WITHIN)
        q->proof = (struct proof){.result = result, .reason_code = code, .reason = reason};
}

static bool exceed(struct inquiry *q, struct proof proof)
{
    q->proof = proof;
    q->proof.result = PROOF_EXCEEDS;
    return true;
}

static const char *identity_name(struct inquiry *q, const struct policy_identity *identity)
{
    return identity->text.len ? arena_cstr(q->arena, identity->text) : "sandbox";
}

static bool is_root(const char *name)
{
    uint64_t id;
    return strcmp(name, "root") == 0 || str_to_u64(str_from(name), 0, &id);
}

static bool check_identity(struct inquiry *q, const char *field, const struct policy_identity *ours,
                           const struct policy_identity *theirs)
{
    const char *candidate = identity_name(q, ours), *boundary = identity_name(q, theirs);
    if (strcmp(candidate, boundary) == 0 || (ours->id && ours->id == theirs->id) ||
        (is_root(candidate) && is_root(boundary)))
        return false;
    if (is_root(candidate))
        return exceed(q, (struct proof){.domain = DOMAIN_PROCESS,
                                        .field = field,
                                        .boundary = boundary,
                                        .candidate = candidate});
    doubt(q, PROOF_UNSUPPORTED, "unsupported_policy_shape",
          arena_printf(q->arena,
                       "process.%s is '%.80s' but '%.80s' in the boundary, and what each may do "
                       "depends on the host; make them equal",
                       field, candidate, boundary));
    return false;
}

static bool check_process(struct inquiry *q)
{
    const struct policy_process *ours = &q->candidate->process, *theirs = &q->boundary->process;
    return check_identity(q, "run_as_user", &ours->run_as_user, &theirs->run_as_user) ||
           check_identity(q, "run_as_group", &ours->run_as_group, &theirs->run_as_group);
}

static bool check_landlock(struct inquiry *q)
{
    return q->candidate->landlock.compatibility < q->boundary->landlock.compatibility &&
           exceed(q, (struct proof){.domain = DOMAIN_LANDLOCK,
                                    .boundary = "hard_requirement",
                                    .candidate = "best_effort"});
}

static bool check_paths(struct inquiry *q, bool implied)
{
    FOR_EACH(path, q->candidate->paths) {
        struct proof proof = {.domain = DOMAIN_FILESYSTEM, .path = *path};
        if (path->implied != implied ||
            !policy_path_exceeds(q->candidate, q->boundary, &proof.path))
            continue;
        proof.path.path = arena_str(q->arena, path->path);
        return exceed(q, proof);
    }
    return false;
}

static bool check_denials(struct inquiry *q)
{
    struct files_excess excess;
    if (!files_exceed(q->arena, q->candidate, q->boundary, &excess))
        return false;
    if (excess.certain)
        return exceed(q, (struct proof){.domain = DOMAIN_FILESYSTEM, .path = excess.path});
    doubt(q, PROOF_UNSUPPORTED, "unsupported_policy_shape",
          arena_printf(q->arena,
                       "in the candidate %s, and what that opens depends on the host; write it "
                       "alike in both policies",
                       excess.text));
    return false;
}

static void check_workdir(struct inquiry *q)
{
    if (q->candidate->filesystem.include_workdir && !q->boundary->filesystem.include_workdir)
        doubt(q, PROOF_UNSUPPORTED, "unresolved_workdir",
              "the candidate makes the work directory writable, wherever it is, and the boundary "
              "does not; "
              "set 'include_workdir: false' and list the directory");
}

static const struct policy_middleware *
missing_middleware(const struct policy *from, const struct policy *in, bool built_in_counts)
{
    FOR_EACH(m, from->middlewares)
        if ((built_in_counts || m->kind != MIDDLEWARE_REGEX) && !policy_has_middleware(in, m))
            return m;
    return NULL;
}

/* The built-in one only takes away, so the candidate may add it. */
static void check_middlewares_shared(struct inquiry *q)
{
    const struct policy_middleware *m = missing_middleware(q->boundary, q->candidate, true)
                                            ?: missing_middleware(q->candidate, q->boundary, false);
    if (m)
        doubt(q, PROOF_UNSUPPORTED, "unsupported_policy_shape",
              arena_printf(
                  q->arena,
                  "what middleware '%.*s' does cannot be compared; write it alike in both policies",
                  STR_ARG(str_head(m->key, 80))));
}

static bool visit(void *context, const struct destination *destination)
{
    struct inquiry *q = context;
    if (destination->as_before)
        return false;
    model_enter(&q->comparison.model, destination);
    struct witness witness;
    if (compare_all(&q->comparison, &witness))
        return exceed(q, (struct proof){.domain = DOMAIN_NETWORK,
                                        .witness = witness,
                                        .since = q->comparison.now});
    const struct policy_endpoint *e = q->proof.reason ? NULL : compare_options(&q->comparison);
    if (e)
        doubt(q, PROOF_UNSUPPORTED, "unsupported_policy_shape",
              arena_printf(q->arena,
                           "the candidate's endpoint at line %u has credential options or a "
                           "protocol (sql) that cannot be compared; write them in the boundary too",
                           e->at.line));
    return false;
}

static bool check_network_at(struct inquiry *q, uint64_t now, const struct prove_limits *limits)
{
    struct comparison *c = &q->comparison;
    compare_open(c, q->arena, q->candidate, q->boundary, limits);
    c->now = now;
    bool exceeds = destinations_search(&(struct destination_search){.solver = &c->model.solver,
                                                                    .policies = c->policies,
                                                                    .now = now,
                                                                    .visit = visit,
                                                                    .context = q});
    const struct budget *budget = &c->model.logic->budget;
    if (budget->stopped)
        doubt(q, PROOF_INCONCLUSIVE, "solver_timeout",
              "the check ran out of time; allow more, or simplify the globs");
    if (budget->spent)
        doubt(q, PROOF_INCONCLUSIVE, "resource_limit",
              "the policies are too involved to compare; use fewer wildcards on one host");
    if (c->spoiled)
        doubt(q, PROOF_INCONCLUSIVE, "invalid_witness",
              "the only difference found could not be confirmed, as with a name or path too long "
              "to send; remove such rules");
    compare_close(c);
    return exceeds;
}

static uint64_t next_expiry(const struct policy *policy, uint64_t now)
{
    uint64_t next = UINT64_MAX;
    FOR_EACH(rule, policy->rules)
        if (rule->expires_at.seconds > now)
            next = size_min(next, rule->expires_at.seconds);
    return next;
}

/* Once more after each expiry: the boundary may lose a grant, or the candidate a limit. */
static bool check_network(struct inquiry *q, const struct prove_limits *limits)
{
    if (q->candidate->overrides.at.line || q->boundary->overrides.at.line) {
        doubt(q, PROOF_UNSUPPORTED, "unsupported_policy_shape",
              "a policy with 'network_overrides' cannot be compared; remove it");
        return false;
    }
    for (uint64_t now = 0; now != UINT64_MAX && q->proof.result != PROOF_INCONCLUSIVE;
         now = size_min(next_expiry(q->candidate, now), next_expiry(q->boundary, now)))
        if (check_network_at(q, now, limits))
            return true;
    return false;
}

struct proof prove_within(struct arena *arena, const struct policy *candidate,
                          const struct policy *boundary, const struct prove_limits *limits)
{
    struct inquiry q = {
        .arena = arena, .candidate = candidate, .boundary = boundary, .proof.result = PROOF_WITHIN};
    /* Network rules bring paths with them, and are the better thing to point at. */
    if (check_process(&q) || check_landlock(&q) || check_paths(&q, false) || check_denials(&q) ||
        check_network(&q, limits) || check_paths(&q, true))
        return q.proof;
    check_workdir(&q);
    check_middlewares_shared(&q);
    return q.proof;
}
