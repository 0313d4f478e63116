/* Does one filesystem_policy keep within another? By names alone, for any host. */
#include "policy/files.h"

#include "base/file.h"
#include "base/pathname.h"
#include "policy/credentials.h"
#include "policy/load.h"

/* The length of the longest start of the path that an absolute entry denies; -1 if none does. */
static ssize_t denied_length(struct texts entries, struct str path)
{
    ssize_t longest = -1;
    FOR_EACH(text, entries) {
        AUTO_ARENA struct arena arena = {0};
        struct file_pattern pattern;
        struct err never;
        if (text->ptr[0] != '/' || !file_pattern_parse(&arena, *text, &pattern, &never) ||
            (pattern.folder.len && !path_within(path, pattern.folder)))
            continue;
        struct str rest = str_skip(path, pattern.folder.len);
        while (pattern.below && rest.len && !glob_match(pattern.below, rest))
            rest = pathname_folder(rest);
        ssize_t length = pattern.below ? (ssize_t)(pattern.folder.len + rest.len)
                                       : (ssize_t)size_max(pattern.folder.len, 1);
        if ((!pattern.below || rest.len) && length > longest)
            longest = length;
    }
    return longest;
}

/* The same for a credential that is not granted, in what is a home on most hosts. */
static ssize_t credential_length(const struct policy *policy, struct str path)
{
    struct str rest = path, user;
    if (!str_consume(&rest, STR("/root/")) &&
        !(str_consume(&rest, STR("/home/")) && str_cut(rest, '/', &user, &rest)))
        return -1;
    for (const struct credential_place *place = credential_places; place->group; place++) {
        size_t length = strlen(place->name);
        if (str_starts(rest, str_from(place->name)) &&
            (rest.len == length || rest.ptr[length] == '/') &&
            !texts_have(policy->filesystem.grant, str_from(place->group)))
            return (ssize_t)(path.len - rest.len + length);
    }
    return -1;
}

bool policy_grants(const struct policy *policy, const struct policy_path *wanted)
{
    if (wanted->writable && denied_length(policy->filesystem.deny_write, wanted->path) >= 0)
        return false;
    ssize_t denied = denied_length(policy->filesystem.deny_read, wanted->path);
    ssize_t hidden = credential_length(policy, wanted->path);
    FOR_EACH(path, policy->paths) {
        ssize_t length = (ssize_t)path->path.len;
        if (path_within(wanted->path, path->path) && (path->writable || !wanted->writable) &&
            (denied < 0 || (length > denied && !path->implied)) && length >= hidden)
            return true;
    }
    return false;
}

bool policy_path_exceeds(const struct policy *candidate, const struct policy *boundary,
                         struct policy_path *path)
{
    path->writable = path->writable && policy_grants(candidate, path);
    return policy_grants(candidate, path) && !policy_grants(boundary, path);
}

struct comparison {
    struct arena *arena;
    const struct policy *candidate, *boundary;
    struct files_excess *out;
};

static bool found(struct comparison *c, bool certain, bool write, struct str what, const char *text)
{
    if (certain || !c->out->text)
        *c->out = (struct files_excess){certain, {arena_str(c->arena, what), write, false}, text};
    return certain;
}

/* True once an excess is certain. */
static bool compare_denials(struct comparison *c, bool write)
{
    const struct policy_filesystem *ours = &c->candidate->filesystem,
                                   *theirs = &c->boundary->filesystem;
    struct texts own = write ? ours->deny_write : ours->deny_read;
    FOR_EACH(text, write ? theirs->deny_write : theirs->deny_read) {
        struct file_pattern pattern;
        struct err never;
        if (texts_have(own, *text) || !file_pattern_parse(c->arena, *text, &pattern, &never))
            continue;
        struct policy_path path = {pattern.folder.len ? pattern.folder : STR("/"), write, false};
        bool absolute = pattern.anchor == ANCHOR_ROOT;
        bool certain =
            absolute && !pattern.below && policy_path_exceeds(c->candidate, c->boundary, &path);
        /* Otherwise it may be in the work directory, or in a part of a glob's folder. */
        bool settled = absolute && ((write && denied_length(own, path.path) >= 0) ||
                                    (!pattern.below && !ours->include_workdir));
        if ((certain || !settled) &&
            found(c, certain, path.writable, path.path,
                  arena_printf(c->arena, "%s entry %s is left out",
                               write ? "deny_write" : "deny_read", text->ptr)))
            return true;
    }
    return false;
}

static bool is_listed(const struct policy *policy, struct str path)
{
    FOR_EACH(listed, policy->paths)
        if (str_eq(listed->path, path))
            return true;
    return false;
}

/* Where such an entry leads depends on the host, so any new listing might lie beneath it. */
static void compare_reopenings(struct comparison *c)
{
    FOR_EACH(text, c->boundary->filesystem.deny_read) {
        if (text->ptr[0] == '/')
            continue;
        FOR_EACH(path, c->candidate->paths)
            if (!path->implied && !is_listed(c->boundary, path->path))
                found(c, false, false, path->path,
                      arena_printf(c->arena, "%s may reopen a part of deny_read entry %s",
                                   path->path.ptr, text->ptr));
        return;
    }
}

bool files_exceed(struct arena *arena, const struct policy *candidate,
                  const struct policy *boundary, struct files_excess *out)
{
    struct comparison c = {arena, candidate, boundary, out};
    const struct policy_filesystem *ours = &candidate->filesystem, *theirs = &boundary->filesystem;
    *out = (struct files_excess){0};
    FOR_EACH(group, ours->grant) {
        if (texts_have(theirs->grant, *group))
            continue;
        const struct credential_place *place = credential_places;
        while (!str_eq(*group, str_from(place->group)))
            place++;
        return found(&c, true, false, str_from(arena_printf(arena, "~/%s", place->name)),
                     arena_printf(arena, "the group %s is granted", group->ptr));
    }
    struct policy_path tmp = {STR_INIT("/tmp"), false, false};
    if (ours->host_tmp && !theirs->host_tmp && policy_grants(candidate, &tmp))
        return found(&c, true, false, tmp.path, "host_tmp is set");
    if (ours->host_home && !theirs->host_home)
        found(&c, false, true, STR("~"), "host_home is set");
    if (!compare_denials(&c, false) && !compare_denials(&c, true))
        compare_reopenings(&c);
    return out->text != NULL;
}
