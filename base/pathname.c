#include "base/pathname.h"

#include "base/buf.h"

const char *pathname_tidy(struct arena *arena, struct str path)
{
    AUTO_BUF struct buf tidy = {0};
    for (struct str part; str_next(&path, '/', &part);) {
        if (str_eq(part, STR("..")))
            tidy.len = pathname_folder(buf_str(&tidy)).len;
        else if (part.len && !str_eq(part, STR(".")))
            buf_printf(&tidy, "/%.*s", STR_ARG(part));
    }
    return tidy.len ? arena_cstr(arena, buf_str(&tidy)) : "/";
}
