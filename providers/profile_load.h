/* What the files that load a profile share. Nothing outside providers/ needs it. */
#pragma once

#include "providers/profile.h"

/* Reads *out from a tree in the arena, which it keeps. out->file, ->script and ->functions must be
 * set already, and the rest zeroed. */
MUST_USE bool profile_from_tree(struct arena *arena, const struct doc_node *tree,
                                struct profile *out, struct err *err);

/* Rewrites a tree into what schema_read takes: without unknown keys, which get a warning, and empty
 * values, and with one spelling for what has several. */
struct doc_node profile_normalize(struct schema_reader *reader, const struct doc_node *tree);

/* Each is an `after` of a schema_type. */
bool profile_finish_credential(struct schema_reader *reader, const struct doc_node *node,
                               void *value);
bool profile_finish(struct schema_reader *reader, const struct doc_node *node, void *value);

MUST_USE bool profile_check_placeholder(struct str shape, struct err *err);

/* Gives `tree` the endpoints and variables of the base URL in `config`, if there is one. */
MUST_USE bool profile_rebase(struct arena *arena, const struct profile *profile, yyjson_val *config,
                             struct doc_node *tree, struct err *err);

/* A scalar that is said to stand at `at`. */
struct doc_node tree_scalar(struct str text, struct position at);
/* Gives a map a copy of its members in which `key` has `value` or, for NULL, is gone. */
void tree_set(struct arena *arena, struct doc_node *map, const char *key,
              const struct doc_node *value);

extern const struct schema_type profile_type, profile_binaries_type, profile_refresh_type;
