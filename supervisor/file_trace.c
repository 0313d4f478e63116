#include "supervisor/file_trace.h"

#include "base/pathwalk.h"

#include <sys/stat.h>

enum { TOLD_MAX = 1000 };

static bool exists_outside(const struct spec *spec, const struct spec_verdict *verdict,
                           struct arena *arena)
{
    const char *root = spec->image_root && !verdict->entry ? spec->image_root : "";
    struct stat st;
    return lstat(arena_printf(arena, "%s%s", root, verdict->path), &st) == 0;
}

const char *file_trace_judge(struct file_trace *trace, const struct spec *spec,
                             const struct msg_traced *traced, struct arena *arena)
{
    struct spec_verdict verdict = spec_explain(spec, arena, traced->path, traced->write);
    if (verdict.allowed || path_in(verdict.path, "/proc") || trace->told.count > TOLD_MAX ||
        (!traced->write && (verdict.on_the_way || !exists_outside(spec, &verdict, arena))))
        return NULL;
    const char *verb = traced->write ? "write" : "read";
    struct str access = str_from(arena_printf(arena, "%s %s", verb, verdict.path));
    if (map_get(&trace->told, access))
        return NULL;
    map_put(&trace->told, arena_str(&trace->arena, access), trace);
    if (trace->told.count > TOLD_MAX)
        return "more file accesses were denied; the rest are not shown";
    const char *line =
        arena_printf(arena, "%s may not %s: %s", traced->program, access.ptr, verdict.cause);
    if (!verdict.listing_helps || spec->image_root)
        return line;
    return arena_printf(arena, "%s; to allow it, use --%s with that path or its folder", line,
                        verb);
}
