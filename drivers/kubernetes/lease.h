/* What a state folder has in clusters, written down before it is made, so that none of it can be
 * forgotten (see sweep.h).
 *
 * A lease is a file that stands for one pod and its NetworkPolicy, and is locked by the process
 * that looks after them. A sandbox's volume claim is named in a record beside its storage folder:
 * not in it, where the workload of another driver could write one. */
#pragma once

#include "drivers/kubernetes/kubeconfig.h"

enum { LEASE_RECORD_MAX = 4 << 20 };

struct lease {
    const char *name;    /* of the pod and of its NetworkPolicy; new for each start */
    const char *claim;   /* the same for each start of a sandbox; NULL without storage */
    bool claim_was_made; /* by an earlier start: if it is missing now, its files are lost */
    const char *home, *sandbox;

    /* Private. */
    const char *path;
    struct str claim_record;
    bool claim_is_only_named; /* by this lease, and not noted */
    int fd, folder;
};

/* As kubeconfig_load, but a sandbox that has a claim goes back to that cluster and namespace,
 * whatever is current now. `storage` is the spec_request's, and may be NULL. */
MUST_USE bool lease_find_cluster(struct arena *arena, const char *storage,
                                 const struct settings *settings, struct kubeconfig *out,
                                 struct err *err);

/* Call it before creating anything. The lease is held until it is ended, or this process and those
 * that it forks afterwards are gone. */
MUST_USE bool lease_take(struct arena *arena, const struct kube_where *where, const char *storage,
                         struct lease *out, struct err *err);

/* Call it once the claim exists. */
MUST_USE bool lease_note_claim(struct lease *lease, struct err *err);

/* Fills an object's metadata.labels. A claim outlives the pod, and has no label for it. */
void lease_add_labels(const struct lease *lease, struct json labels, bool of_claim);

/* `removed` says that pod and policy are deleted or were never made, and that a new claim that was
 * not noted was never made. Otherwise, as when the process just ends, the gateway sees to them. */
void lease_end(struct lease *lease, bool removed);

/* ---- For the gateway and the sweep ---- */

/* In the state folder: the leases, and the records of claims that are due. It is there only once a
 * lease has been taken. */
#define LEASE_FOLDER "kubernetes/leases"

/* What a lease or a claim's record holds. */
struct lease_record {
    const char *name; /* of the pod, or the claim */
    bool of_claim, claim_was_made;
    const char *home;
    struct kube_where where;
    yyjson_val *environment; /* those of lease_variables that were set */
};

/* The variables, none of them a secret, by which a credential plugin is found and finds its own
 * files. Ends with NULL. */
extern const char *const lease_variables[];

MUST_USE bool lease_parse(struct arena *arena, struct str text, struct lease_record *out);

/* The value of LABEL_HOME. A copy of a state folder has another. */
MUST_USE bool lease_find_home(struct arena *arena, const char *state, const char **out,
                              struct err *err);

/* A deleted sandbox's folder is about to be removed: its claim, if it has one, is now due. */
MUST_USE bool lease_release_claim(const char *state, int parent, const char *folder,
                                  struct err *err);
