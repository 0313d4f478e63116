/* What the steps of spec_plan() share. Each step adds entries in any order; spec.c then sorts them
 * and settles those that overlap. */
#pragma once

#include "base/pathwalk.h"
#include "drivers/spec.h"

struct programs;

struct place_link {
    const char *path, *target;
};

/* A host path, with the links it passes through and where they lead. */
struct place {
    const char *named;
    const char *real; /* as in struct pathwalk */
    int error;
    mode_t mode;
    struct place_link *links;
    size_t link_count;
};

/* plan.secrets is in this order. */
enum secret_kind { SECRET_STATE, SECRET_CREDENTIAL, SECRET_STARTUP };

struct secret {
    enum secret_kind kind;
    const struct credential_place *known;
    struct place place;
    bool through_link; /* a link in the known folder leads here */
};

struct plan {
    const struct spec_request *request;
    struct arena *arena;
    struct spec *spec;
    const char *homes[2];     /* the real paths of $HOME and of the account's; either may be NULL */
    const char *storage;      /* the real path of the request's, or NULL */
    const char *lasting_home; /* the same, once it is in use */
    const struct programs *programs; /* NULL on an image */
    struct secret *secrets;
    size_t secret_count;
    struct pathwalk_memory *folders;
    const char *cause; /* for the entries that are added next */
};

struct place plan_locate(struct plan *plan, const char *path);
/* The same for a path of the system that the fence runs: the image's if it has one. */
struct place plan_locate_system(struct plan *plan, const char *path);
/* The kind of entry that brings such a path in. */
static inline enum spec_kind plan_system_kind(const struct plan *plan)
{
    return plan->spec->image_root ? SPEC_IMAGE : SPEC_SHARED;
}
/* The entry is valid until the next is added. */
struct spec_entry *plan_add(struct plan *plan, enum spec_kind kind, const char *path);
/* Hides a real path, and drops the shares in it but for those that are named and deeper. */
struct spec_entry *plan_hide(struct plan *plan, const char *real);
/* Makes the links on the way to a place exist in the fence. */
void plan_add_links(struct plan *plan, const struct place *place);
/* `text` must live in the arena. */
void plan_warn(struct plan *plan, bool missing, const char *text);
/* Keeps the workload from changing the links on the way to a place. */
void plan_protect_links(struct plan *plan, const struct place *place);
/* Does an entry of this kind name the path, or a folder above it? */
bool plan_covers(const struct plan *plan, enum spec_kind kind, const char *path);
/* The same, or something beneath it? */
bool plan_meets(const struct plan *plan, enum spec_kind kind, const char *path);

/* plan_denials.c: once all shares are added. */
MUST_USE bool plan_apply_denials(struct plan *plan, struct err *err);
/* Once the entries are settled: warns of each listed path that a denial overrules. */
void plan_check_overruled(struct plan *plan);

/* plan_secrets.c: what must stay out. */
MUST_USE bool plan_find_secrets(struct plan *plan, struct err *err);
const struct secret *plan_secret_around(const struct plan *plan, const char *real);
/* Is `real` a credential or, for writing, a start-up file, which a grant of `folder` is too broad
 * to open? It needs no step before it but plan_find_secrets(). */
bool plan_is_kept_from(const struct plan *plan, const char *real, const char *folder, bool writing);
MUST_USE bool plan_check_writable(const struct plan *plan, const char *real, struct err *err);
MUST_USE bool plan_check_workdir(const struct plan *plan, const char *real, struct err *err);
void plan_hide_secrets(struct plan *plan);

/* plan_groups.c: the credentials that are granted. */
MUST_USE bool plan_grant_groups(struct plan *plan, struct err *err);
/* Once the home is added: puts them where tools look. */
void plan_show_groups(struct plan *plan);

/* plan_private.c: the fence's own folders and files. */
enum private_listing { NOT_PRIVATE, PRIVATE_GRANTED, PRIVATE_ABSENT };
/* Takes a listed path if it means something of the fence's own. */
enum private_listing plan_list_private(struct plan *plan, const char *path, bool writable);
/* Is it a folder that the fence always has one of its own of? */
bool plan_is_private(const char *path);
void plan_add_private(struct plan *plan);

/* plan_home.c: the fence's home, and what programs need in it. */
/* Takes all but their shares. They must live in the arena. */
void plan_take_programs(struct plan *plan, const struct programs *programs);
/* At spec->home, which moves to `spare` if a share is in the way. */
void plan_add_home(struct plan *plan, const char *spare);
/* A file in the home for this sandbox alone, for the caller to fill; NULL if it cannot be there. */
struct spec_entry *plan_add_home_file(struct plan *plan, const char *name);
/* Makes the folders `rest` beneath a host folder that a workload has had, following no link. Gives
 * a descriptor of the last, or -1. */
int plan_make_folders(const struct plan *plan, const char *top, struct str rest);

/* plan_storage.c: the /sandbox that lasts. */
/* Takes a listed path in it. */
void plan_list_storage(struct plan *plan, const char *path, bool writable);
/* Before the fence's own folders are added. */
void plan_add_storage(struct plan *plan);
/* Once the entries are settled: makes the host folders, and says where commands start. */
MUST_USE bool plan_finish_storage(struct plan *plan, struct err *err);

/* plan_review.c: once the entries are settled. */
MUST_USE bool plan_review(struct plan *plan, struct err *err);

/* plan_image.c: the system, be it the host's or an image's. */
/* The paths in one of its folders, but for hidden ones, then NULL. */
const char *const *plan_children(struct plan *plan, const char *path);
/* One of its variables, or NULL. */
const char *plan_variable(const struct plan *plan, const char *name);
/* Once all entries are added. */
void plan_drop_image_links(struct plan *plan);
/* Once they are settled: warns if the image has the command, and the policy leaves it out. */
void plan_check_image_command(struct plan *plan);

/* plan_shares.c: the work directory and the policy's host paths. */
MUST_USE bool plan_add_shares(struct plan *plan, struct err *err);

/* plan_git.c: the repositories of the writable shares, once all of those are added. */
MUST_USE bool plan_protect_git(struct plan *plan, struct err *err);
