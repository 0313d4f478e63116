#include "gateway/logs.h"

#include "base/file.h"
#include "base/paths.h"

#include <fcntl.h>

void gateway_log(struct gateway *gateway, const char *sandbox_id, const struct event *event)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf line = {0};
    struct err err;
    event_format_line(event, clock_wall_ms(), STR("gateway"), &line);
    DB_ROWS(rows, gateway->db, "SELECT name FROM sandboxes WHERE ?1 IS NULL OR id = ?1",
            sandbox_id);
    while (db_next(&rows)) {
        const char *folder;
        if (!paths_sandbox(&arena, arena_cstr(&arena, db_str(&rows, 0)), &folder, &err))
            continue;
        AUTO_CLOSE int fd = open(arena_printf(&arena, "%s/gateway.log", folder),
                                 O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        (void)!fd_write_all(fd, buf_str(&line));
    }
}
