#include "base/msg_setup.h"

static void rule_layout(struct wire *w, void *item)
{
    struct setup_rule *rule = item;
    wire_cstr(w, &rule->path);
    rule->grant = wire_enum(w, rule->grant, LANDLOCK_OVERWRITE + 1);
}

void msg_setup_layout(struct wire *w, void *message)
{
    struct msg_setup *m = message;
    m->rules = wire_array(w, m->rules, &m->rule_count, sizeof *m->rules, rule_layout);
    wire_cstr_list(w, &m->sockets);
    wire_u32(w, &m->first_stand_in);
    wire_u32(w, &m->stand_in_count);
    wire_bool(w, &m->trace_files);
    wire_bool(w, &m->own_kernel);
}

void msg_planned_layout(struct wire *w, void *message)
{
    struct msg_planned *m = message;
    wire_cstr_list(w, &m->warnings);
    wire_cstr_list(w, &m->missing);
    wire_cstr_list(w, &m->image_env);
    wire_cstr(w, &m->user);
    wire_cstr(w, &m->home);
    wire_cstr(w, &m->workdir);
}

void msg_traced_layout(struct wire *w, void *message)
{
    struct msg_traced *m = message;
    wire_cstr(w, &m->program);
    wire_cstr(w, &m->path);
    wire_bool(w, &m->write);
}

void msg_setup_failed_layout(struct wire *w, void *message)
{
    struct msg_setup_failed *m = message;
    wire_cstr(w, &m->reason);
}

void msg_resolve_layout(struct wire *w, void *message)
{
    struct msg_resolve *m = message;
    wire_cstr_list(w, &m->paths);
    wire_u64(w, &m->ticket);
}

static void resolved_path_layout(struct wire *w, void *item)
{
    struct resolved_path *path = item;
    wire_cstr(w, &path->target);
    wire_cstr(w, &path->writable_link);
    wire_cstr(w, &path->interpreter);
}

void msg_resolved_layout(struct wire *w, void *message)
{
    struct msg_resolved *m = message;
    m->paths = wire_array(w, m->paths, &m->count, sizeof *m->paths, resolved_path_layout);
    wire_u64(w, &m->ticket);
}

static void file_layout(struct wire *w, void *item)
{
    struct setup_file *file = item;
    wire_cstr(w, &file->path);
    wire_str(w, &file->content);
}

void msg_files_layout(struct wire *w, void *message)
{
    struct msg_files *m = message;
    m->files = wire_array(w, m->files, &m->count, sizeof *m->files, file_layout);
}
