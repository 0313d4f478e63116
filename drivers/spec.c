#include "drivers/plan.h"

#include "drivers/image/image.h"
#include "policy/policy.h"

#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_ID = 1000 };

struct locating {
    struct arena *arena;
    struct place place;
};

static void note_link(void *context, const char *link, const char *target)
{
    struct locating *l = context;
    *ARENA_PUSH(l->arena, l->place.links, l->place.link_count) = (struct place_link){
        arena_cstr(l->arena, str_from(link)),
        arena_cstr(l->arena, str_from(target)),
    };
}

static struct place locate(struct plan *plan, const char *root, const char *path)
{
    struct locating l = {plan->arena, {.named = path}};
    struct pathwalk walk = {
        .on_link = note_link, .context = &l, .root = root, .memory = plan->folders};
    pathwalk(&walk, path);
    l.place.real = arena_cstr(plan->arena, str_from(walk.real));
    l.place.error = walk.error;
    l.place.mode = walk.mode;
    return l.place;
}

struct place plan_locate(struct plan *plan, const char *path)
{
    return locate(plan, NULL, path);
}

struct place plan_locate_system(struct plan *plan, const char *path)
{
    return locate(plan, plan->spec->image_root, path);
}

struct spec_entry *plan_add(struct plan *plan, enum spec_kind kind, const char *path)
{
    struct spec_entry *entry =
        ARENA_PUSH(plan->arena, plan->spec->entries, plan->spec->entry_count);
    *entry = (struct spec_entry){
        .kind = kind, .path = arena_cstr(plan->arena, str_from(path)), .cause = plan->cause};
    return entry;
}

struct spec_entry *plan_hide(struct plan *plan, const char *real)
{
    struct spec *spec = plan->spec;
    for (size_t i = spec->entry_count; i-- > 0;) {
        struct spec_entry *entry = &spec->entries[i];
        if (entry->kind == SPEC_SHARED && path_in(entry->path, real) &&
            (!entry->named || strcmp(entry->path, real) == 0))
            *entry = spec->entries[--spec->entry_count];
    }
    struct spec_entry *hidden = plan_add(plan, SPEC_HIDDEN, real);
    *ARENA_PUSH(plan->arena, spec->closed, spec->closed_count) = *hidden;
    return hidden;
}

void plan_add_links(struct plan *plan, const struct place *place)
{
    for (size_t i = 0; i < place->link_count; i++)
        plan_add(plan, SPEC_LINK, place->links[i].path)->source = place->links[i].target;
}

void plan_warn(struct plan *plan, bool missing, const char *text)
{
    *ARENA_PUSH(plan->arena, plan->spec->warnings, plan->spec->warning_count) =
        (struct spec_warning){text, missing};
}

void plan_protect_links(struct plan *plan, const struct place *place)
{
    for (size_t i = 0; i < place->link_count; i++)
        plan_add(plan, SPEC_PROTECTED, place->links[i].path);
}

bool plan_covers(const struct plan *plan, enum spec_kind kind, const char *path)
{
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        const struct spec_entry *entry = &plan->spec->entries[i];
        if (entry->kind == kind && path_in(path, entry->path))
            return true;
    }
    return false;
}

bool plan_meets(const struct plan *plan, enum spec_kind kind, const char *path)
{
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        const struct spec_entry *entry = &plan->spec->entries[i];
        if (entry->kind == kind && (path_in(path, entry->path) || path_in(entry->path, path)))
            return true;
    }
    return false;
}

const struct spec_entry *spec_share_of(const struct spec_entry *entry)
{
    const struct spec_entry *above = entry->parent;
    while (above && above->kind == SPEC_PROTECTED)
        above = above->parent;
    return above && above->kind == SPEC_SHARED ? above : NULL;
}

bool spec_is_writable_in_place(const struct spec_entry *entry)
{
    return entry->kind == SPEC_SHARED && entry->writable && strcmp(entry->source, entry->path) == 0;
}

bool spec_is_image_cover(const struct spec_entry *entry)
{
    return entry->kind == SPEC_IMAGE && !entry->writable && entry->parent &&
           entry->parent->kind == SPEC_IMAGE;
}

static int compare_entries(const void *left, const void *right)
{
    const struct spec_entry *a = left, *b = right;
    int order = path_compare(a->path, b->path);
    if (order == 0)
        order = (int)a->kind - (int)b->kind;
    return order ? order : b->writable - a->writable;
}

static bool is_host_folder(const struct spec_entry *entry)
{
    const struct spec_entry *share = spec_share_of(entry);
    AUTO_BUF struct buf path = {0};
    struct stat st;
    buf_printf(&path, "%s%s", share->source, entry->path + strlen(share->path));
    return lstat(buf_cstr(&path), &st) == 0 && S_ISDIR(st.st_mode);
}

/* Decides what an entry means beneath its parent. False if it adds nothing there. */
static bool settle_entry(struct spec_entry *entry)
{
    const struct spec_entry *parent = entry->parent;
    if (parent && (parent->kind == SPEC_LINK || parent->kind == SPEC_FILE))
        return false;
    bool on_host = spec_share_of(entry) != NULL;
    bool in_writable = parent && on_host && parent->writable;
    bool in_image = parent && parent->kind == SPEC_IMAGE;

    switch (entry->kind) {
    case SPEC_FILE:
        return !entry->writable || (parent && parent->kind == SPEC_PRIVATE);
    case SPEC_HIDDEN:
        return on_host;
    case SPEC_PROTECTED:
        return in_writable;
    case SPEC_PRIVATE:
        return !on_host || is_host_folder(entry);
    case SPEC_LINK:
        return !on_host && !in_image;
    case SPEC_IMAGE:
        return !on_host && !(in_image && parent->writable == entry->writable);
    case SPEC_SHARED:
        if (entry->writable)
            return !in_writable;
        if (in_writable)
            entry->kind = SPEC_PROTECTED;
        return in_writable || !on_host;
    }
    return false;
}

static void settle_entries(struct spec *spec)
{
    qsort(spec->entries, spec->entry_count, sizeof *spec->entries, compare_entries);
    size_t kept = 0;
    const char *decided = "";
    for (size_t i = 0; i < spec->entry_count; i++) {
        struct spec_entry entry = spec->entries[i];
        if (strcmp(entry.path, decided) == 0)
            continue;
        entry.parent = kept ? &spec->entries[kept - 1] : NULL;
        while (entry.parent && !path_in(entry.path, entry.parent->path))
            entry.parent = entry.parent->parent;
        bool keep = settle_entry(&entry);
        /* A writable path stays so, even where its parent makes the entry needless. */
        if (keep || entry.writable)
            decided = entry.path;
        if (keep)
            spec->entries[kept++] = entry;
    }
    spec->entry_count = kept;
}

static void add_rule(struct plan *plan, const char *path, enum landlock_grant grant)
{
    struct msg_setup *setup = &plan->spec->setup;
    *ARENA_PUSH(plan->arena, setup->rules, setup->rule_count) = (struct setup_rule){path, grant};
}

static void add_rules(struct plan *plan)
{
    /* Nothing unlisted exists, so the folders that lead to what is listed give nothing away. */
    add_rule(plan, "/", LANDLOCK_LIST);
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        const struct spec_entry *entry = &plan->spec->entries[i];
        bool own_file = entry->kind == SPEC_FILE && !spec_share_of(entry);
        /* Nothing can be created in /dev, but its devices take writes. */
        bool writable = entry->writable || strcmp(entry->path, "/dev") == 0;
        bool from_image = entry->kind == SPEC_IMAGE && !spec_is_image_cover(entry);
        if (own_file || from_image || entry->kind == SPEC_SHARED || entry->kind == SPEC_PRIVATE)
            add_rule(plan, entry->path, writable ? LANDLOCK_WRITE : LANDLOCK_READ);
    }
}

static uint32_t first_id(uint32_t policy, uint32_t image)
{
    if (policy)
        return policy;
    return image ? image : DEFAULT_ID;
}

/* 0 for an id that no workload can have. */
static uint32_t usable_id(uint32_t id)
{
    return id > INT32_MAX ? 0 : id;
}

/* Git's index records owners, so under other ids it would read every file again on each side. */
static bool runs_as_caller(const struct spec_request *request)
{
    return request->as_caller || (request->workdir && !request->image && geteuid() != 0);
}

static void choose_user(const struct spec_request *request, struct spec *spec)
{
    const struct policy_process *process = &request->policy->process;
    struct image_config image = request->image ? request->image->config : (struct image_config){0};
    bool as_caller = runs_as_caller(request);
    spec->uid = first_id(process->run_as_user.id, as_caller ? usable_id(geteuid()) : image.uid);
    spec->gid = first_id(process->run_as_group.id, as_caller ? usable_id(getegid()) : image.gid);
    spec->user = image.user && spec->uid == image.uid ? image.user : "sandbox";
}

/* All of the range but its first and last address, up to a number that bounds the warden's memory.
 */
static bool choose_stand_ins(struct spec *spec, struct err *err)
{
    enum { HOST_BITS_MAX = 17 };
    if (!address_range_for_names(settings_text(&spec->settings, SETTING_DNS_ADDRESS_RANGE),
                                 &spec->stand_ins, err))
        return false;
    spec->setup.first_stand_in = address_v4(&spec->stand_ins.first) + 1;
    spec->setup.stand_in_count = (1U << size_min(128U - spec->stand_ins.bits, HOST_BITS_MAX)) - 2;
    return true;
}

static void forget(struct pathwalk_memory *folders)
{
    map_free(&folders->seen);
}

bool spec_begin(const struct spec_request *request, struct spec *out, struct err *err)
{
    *out = (struct spec){
        .late_files = request->late_files,
        .source = request->source,
        .image_mount = -1,
        .image_root = request->image ? request->image->root : NULL,
        .image_env = request->image ? request->image->config.env : NULL,
        .limits = request->limits,
        .settings = request->settings,
    };
    choose_user(request, out);
    return choose_stand_ins(out, err);
}

bool spec_plan(const struct spec_request *request, struct arena *arena, struct spec *out,
               struct err *err)
{
    if (!spec_begin(request, out, err))
        return false;
    CLEANUP(forget) struct pathwalk_memory folders = {.arena = arena};
    struct plan plan = {.request = request, .arena = arena, .spec = out, .folders = &folders};
    if (request->storage)
        plan.storage = plan_locate(&plan, request->storage).real;
    if (!plan_find_secrets(&plan, err) || !plan_add_shares(&plan, err) ||
        !plan_grant_groups(&plan, err) || !plan_protect_git(&plan, err))
        return false;
    plan_hide_secrets(&plan);
    plan.cause = "the sandbox's lasting " SPEC_SANDBOX;
    plan_add_storage(&plan);
    if (!plan_apply_denials(&plan, err))
        return false;
    plan.cause = "the sandbox's own files";
    plan_add_private(&plan);
    plan_show_groups(&plan);
    plan_drop_image_links(&plan); /* which would take ours for one of them */
    plan_add(&plan, SPEC_LINK, SPEC_TOOLS "/ultari")->source = SPEC_EXECUTABLE;
    settle_entries(out);
    plan_check_image_command(&plan);
    plan_check_overruled(&plan);
    add_rules(&plan);
    if (!plan_finish_storage(&plan, err) || !plan_review(&plan, err))
        return false;
    if (!out->workdir)
        out->workdir = out->home;
    return true;
}
