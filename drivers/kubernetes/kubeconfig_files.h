/* The files of a kubeconfig, merged: the first to give a name, or a current context, wins. */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "policy/doc.h"

enum kube_section { KUBE_CLUSTERS, KUBE_USERS, KUBE_CONTEXTS, KUBE_SECTIONS };

/* Set the arena, with the rest zeroed. */
struct kube_files {
    struct arena *arena;
    const char *current; /* NULL if none is set */
    struct map sections[KUBE_SECTIONS];
};

/* A map in one of the files. The first fault in reading it goes to `err`, and sets *failed. */
struct kube_entry {
    struct arena *arena;
    const char *file;
    const struct doc_node *node; /* may be NULL */
    struct err *err;
    bool *failed;
};

/* `path` is absolute. */
MUST_USE bool kube_files_add(struct kube_files *files, const char *path, struct str text,
                             struct err *err);
void kube_files_free(struct kube_files *files);

/* Sets the file and node of *entry. False if there is none of that name. */
MUST_USE bool kube_files_find(const struct kube_files *files, enum kube_section section,
                              const char *name, struct kube_entry *entry);

/* Each gives NULL, or nothing, for a member that is absent, empty or faulty. */
const struct doc_node *kube_entry_member(const struct kube_entry *entry, const char *key,
                                         enum doc_kind kind);
const char *kube_entry_text(const struct kube_entry *entry, const char *key);
bool kube_entry_flag(const struct kube_entry *entry, const char *key);
/* A relative one starts from the file's folder. */
const char *kube_entry_path(const struct kube_entry *entry, const char *key);
struct str kube_entry_base64(const struct kube_entry *entry, const char *key);
/* A list of text, as an array that ends with NULL. It is never NULL itself. */
const char **kube_entry_texts(const struct kube_entry *entry, const char *key);

/* The same entry, reading another map of its file. */
struct kube_entry kube_entry_at(const struct kube_entry *entry, const struct doc_node *node);
/* Records a fault, at that member if it is there. */
void kube_entry_refuse(const struct kube_entry *entry, const char *key, const char *fault);

yyjson_val *kube_node_json(struct arena *arena, const struct doc_node *node);

/* Completes *out, whose `where` has the files, and a context and namespace that may be "". */
struct kubeconfig;
MUST_USE bool kubeconfig_choose(const struct kube_files *files, struct kubeconfig *out,
                                struct err *err);
