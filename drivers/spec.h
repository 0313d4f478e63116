/* What a fence holds, as data that means the same to every driver, and the planning that derives
 * it from a policy and this host (docs/files.md). */
#pragma once

#include "base/buf.h"
#include "base/mem.h"
#include "base/msg_setup.h"
#include "base/settings.h"
#include "policy/address.h"

struct image;
struct policy;

/* Commands start here if no work directory is shared. On an image it is made if it is missing. */
#define SPEC_SANDBOX "/sandbox"
/* The place for generated files: read-only to the workload, and readable under any policy. */
#define SPEC_MATERIAL "/run/openshell-supervisor-ca/material"
/* Holds the late files, so that Landlock lets them be read wherever they are shown. */
#define SPEC_LATE "/run/openshell-supervisor-ca/etc"
/* This executable, and a read-only folder on the PATH that has a link to it. */
#define SPEC_EXECUTABLE "/run/ultari"
#define SPEC_TOOLS "/run/openshell-supervisor-ca"
/* In a work directory, it holds the project's own policy. */
#define SPEC_PROJECT_FOLDER ".ultari"
/* A driver's own, and never reachable. */
#define SPEC_RESERVED "/.openshell"

/* If several name one path, the first of these wins. */
enum spec_kind {
    SPEC_FILE,      /* `content`; in a shared folder, read-only and over a file that exists */
    SPEC_HIDDEN,    /* in a shared folder: whatever is there appears empty */
    SPEC_PROTECTED, /* in a writable shared folder: read-only, or set aside if it is new */
    SPEC_PRIVATE,   /* an empty folder of the fence's own; the driver fills /dev and /proc */
    SPEC_SHARED,    /* the host's file or folder `source`, live */
    SPEC_IMAGE,     /* the image's file or folder of this path, with the sandbox's changes */
    SPEC_LINK,      /* a symbolic link to `source` */
};

struct spec_entry {
    enum spec_kind kind;
    const char *path;   /* inside the fence; no part before the last is a link */
    const char *source; /* for SPEC_SHARED, a host path that is free of links */
    struct str content;
    bool is_java_store; /* SPEC_FILE: the spec's source gives the content */
    bool writable;
    bool for_warden;   /* mounted writable, though Landlock lets the workload only read it */
    bool lent;         /* SPEC_SHARED: though read-only, the workload's own if root starts it */
    bool reviewed;     /* SPEC_SHARED: what is written goes to a layer in spec.review */
    bool named;        /* SPEC_SHARED: by the user, so it opens its part of a hidden tree */
    bool denied;       /* SPEC_SHARED: read-only whatever is listed */
    bool unreadable;   /* SPEC_HIDDEN: a file cannot be opened, lest it be taken for an empty one */
    bool unwanted;     /* SPEC_HIDDEN: in a writable folder, it is also set aside if it is new */
    const char *cause; /* what put it here, as in "read_only entry /usr" */
    const struct spec_entry *parent; /* the nearest entry that holds this one, or NULL */
};

struct spec_warning {
    const char *text; /* one line; escape it where it is shown */
    bool missing;     /* a listed path was skipped as absent: a finding, but usual */
};

/* For all of the fence together; 0 means none. */
struct spec_limits {
    uint64_t cpu_millis; /* thousandths of a core */
    uint64_t memory_bytes;
};

struct spec_file {
    const char *path;
    struct str content;
};

/* A read-only file that exists only once the driver is asked for it. */
struct spec_late_file {
    struct spec_file file; /* in a folder of /etc, which takes the place of the host's */
    const char *link;      /* if not NULL, a name in / that leads to it, unless that is taken */
};

/* Where the files came from. It is called in the driver's own copy of the process. */
struct spec_source {
    /* Optional: appends what goes over each JDK's cacerts. */
    void (*add_java_store)(void *context, struct buf *out);
    /* Optional: the files are in place, so their contents may be freed. */
    void (*forget)(void *context);
    void *context;
};

#define SPEC_GIT_CAUSE "the files that decide what the host's git runs, which nothing opens"

/* For drivers/git/watch.h. */
struct spec_git {
    const char **folders; /* of repositories; none lies in another */
    size_t folder_count;
    const char **vacancies; /* writable shares and submodules that have no .git */
    size_t vacancy_count;
    const char **copies; /* protected folders of which the fence gets a writable copy */
    size_t copy_count;
};

struct spec {
    /* All that exists in the fence, each folder before what it holds. */
    struct spec_entry *entries;
    size_t entry_count;
    struct spec_entry *closed; /* what would be hidden, were it in a shared folder */
    size_t closed_count;
    uint32_t uid, gid;
    uint32_t stand_in; /* its id on the host if root starts it; a driver may set this */
    const char *user;
    const char *home;    /* private and writable */
    const char *workdir; /* where jobs start: `home` if the policy shares no work directory */
    struct address_range stand_ins; /* where names get their addresses */
    struct msg_setup setup;         /* for the warden */
    struct spec_warning *warnings;
    size_t warning_count;
    const struct spec_late_file *late_files;
    struct spec_source source;
    const char *image_root; /* the host folder of the image's tree; NULL without an image */
    int image_mount;   /* a driver may set this to a container's root, detached, in its place */
    const char *layer; /* the host folder that keeps changes to it; NULL for memory */
    const char *const *image_env; /* NULL without an image */
    const char *review;           /* as in the request, and free of links */
    bool in_pod;                  /* where /proc/sys is read-only; a driver may set this */
    struct spec_git git;
    const char *const *variables; /* KEY=VALUE, for the toolchains that it has */
    size_t variable_count;
    struct spec_limits limits;
    struct settings settings;
};

struct spec_request {
    const struct policy *policy;
    const struct image *image; /* or NULL, for the host's system folders */
    struct spec_limits limits;
    struct settings settings;
    const char *workdir; /* an absolute host path, shared under its real name; or NULL */
    bool as_caller;      /* the workload has the caller's ids, unless the policy names others */
    /* A host folder that keeps what may be written under /sandbox, or anywhere in an image; or
     * NULL. With no `workdir`, /sandbox is the work directory. */
    const char *storage;
    /* An empty host folder (drivers/review.h) that takes the changes to `workdir`; or NULL. */
    const char *review;
    /* Host files that the workload must not change, such as the policy file; a relative name
     * starts from `workdir`. Ends with NULL, or is NULL. */
    const char *const *protect;
    /* For drivers/programs.h: what the sandbox is to run, and its PATH. Either may be NULL. */
    const char *command, *search_path;
    bool toolchains;  /* share the command, and the toolchains on that PATH */
    const char *home; /* a host folder that keeps the home, if `workdir` is shared; or NULL */
    /* One outside SPEC_MATERIAL goes over the host's file of that name, if the policy shares it.
     * One with a relative path is put in the home, as the workload's own. */
    const struct spec_file *files;
    size_t file_count;
    const struct spec_late_file *late_files; /* ends with a NULL path, or is NULL; borrowed */
    struct spec_source source;
};

/* Fills in the parts that depend on no file: the user, limits, settings and stand-ins. */
MUST_USE bool spec_begin(const struct spec_request *request, struct spec *out, struct err *err);

/* Looks at the host, walking a tree only for a deny glob, and changes nothing but for making
 * folders in the storage. Refuses, with the reason, what is unsafe to share. *out lives in the
 * arena and borrows the contents of the request's files. */
MUST_USE bool spec_plan(const struct spec_request *request, struct arena *arena, struct spec *out,
                        struct err *err);

struct spec_verdict {
    bool allowed;       /* by the fence; the file's own mode may still forbid it */
    bool own;           /* what is there is the sandbox's own, and not the host's */
    bool on_the_way;    /* it is a folder that holds only the way to what is listed */
    bool listing_helps; /* it is denied only for want of a read_only or read_write entry */
    const char *path;   /* with the links followed that the fence has */
    const char *cause;  /* the deciding rule, as a phrase; escape it where it is shown */
    const struct spec_entry *entry; /* NULL if the path is not in the fence */
};

/* May the workload read, or write, a path? A relative one starts from the work directory. It need
 * not exist. The answer is read from the entries that a driver mounts, and lives in the arena. */
struct spec_verdict spec_explain(const struct spec *spec, struct arena *arena, const char *path,
                                 bool write);

/* The shared entry whose host folder `entry` lies in; NULL if it lies in the fence's own. */
const struct spec_entry *spec_share_of(const struct spec_entry *entry);
/* The nearest entry that is, or holds, the path; or NULL. */
const struct spec_entry *spec_entry_around(const struct spec *spec, const char *path);
/* Is it a writable share under the host's own name for it? */
bool spec_is_writable_in_place(const struct spec_entry *entry);
/* Does it only make a part of a writable SPEC_IMAGE read-only? Then it need not exist. */
bool spec_is_image_cover(const struct spec_entry *entry);
