/* Makes one policy out of another. An edit is a draft that borrows from every policy and rule that
 * it is given, and changes none of them. After a failure, drop it.
 *
 *     struct policy_edit edit = policy_edit_begin(&arena, base);
 *     ok = policy_edit_add_rule(&edit, rule, err) && policy_edit_finish(&edit, &result, err);
 */
#pragma once

#include "policy/policy.h"

/* What a new sandbox needs beside the rules that were added. Each ends with NULL or is NULL. */
struct policy_needs {
    const char **env;             /* NAME=VALUE */
    const char **home_files;      /* PATH=CONTENT, from its home */
    const char **read_only_files; /* the host files that the rules came from */
};

/* Appends to one of them. */
void policy_need(struct arena *arena, const char ***list, const char *item);

struct policy_edit {
    struct arena *arena;
    struct policy draft; /* can be printed and hashed, but is not yet checked or compiled */
    const char **notes;  /* sentences on what was asked for and has no effect */
    size_t note_count;
    struct policy_needs needs;
    bool effective;            /* it has providers' rules */
    bool adds_paths;           /* see policy_edit_replace */
    struct policy_rule *rules; /* private: the draft's, writable */
};

struct policy_edit policy_edit_begin(struct arena *arena, const struct policy *base);
/* Checks the draft as a whole, and gives the caller one reference to the result. */
MUST_USE bool policy_edit_finish(struct policy_edit *edit, const struct policy **out,
                                 struct err *err);
PRINTF(2, 3) void policy_edit_note(struct policy_edit *edit, const char *format, ...);

/* ---- Rules ---- */

/* NULL if there is none. It lasts until a rule is added or removed. */
struct policy_rule *policy_edit_find(struct policy_edit *edit, struct str key);

/* Adds the rule, or merges it into the one with its key. There, an endpoint with the same host,
 * ports, path and `public_only` takes the options that the new one sets, and gains its allow and
 * deny rules. Fails if a binary would gain an endpoint although `rule` does not list both. */
MUST_USE bool policy_edit_add_rule(struct policy_edit *edit, const struct policy_rule *rule,
                                   struct err *err);

/* Appends the rule under the first free key of STEM, STEM_2, STEM_3..., and returns that. */
struct str policy_edit_add_apart(struct policy_edit *edit, const struct policy_rule *rule,
                                 const char *stem);

/* Each is false if there was nothing to remove. The second takes the port from every endpoint
 * that has this very host, and drops the endpoints and rules that it leaves empty. */
bool policy_edit_remove_rule(struct policy_edit *edit, struct str key);
bool policy_edit_remove_endpoint(struct policy_edit *edit, struct str host, uint16_t port);

/* Removes the rules that have expired by then, and gives their number. */
size_t policy_edit_remove_expired(struct policy_edit *edit, uint64_t now);

/* Appends a provider's rule under a reserved key made from the provider's name, and returns the
 * key. The result is an effective policy, which only policy_parse_effective loads. */
struct str policy_edit_add_provider(struct policy_edit *edit, struct str provider,
                                    const struct policy_rule *rule);

/* ---- The static sections: filesystem_policy, landlock and process ---- */

/* Takes from `source` each of them that the draft leaves out. */
void policy_edit_inherit_static(struct policy_edit *edit, const struct policy *source);

/* Replaces the draft by `wanted`, but for the static sections that it leaves out. Fails if one does
 * not pass policy_check_static against `built`. Paths beyond those of `built` are kept, with a note
 * and `adds_paths`. */
MUST_USE bool policy_edit_replace(struct policy_edit *edit, const struct policy *wanted,
                                  const struct policy *built, struct err *err);

/* Does a fence that was built from `built` keep to the static sections of `wanted`? It
 * may lack some of their paths, but have no others. err has the difference and no remedy. */
MUST_USE bool policy_check_static(const struct policy *built, const struct policy *wanted,
                                  struct err *err);
