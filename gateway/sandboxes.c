#include "gateway/sandboxes.h"

bool sandbox_of_request(struct request *request, const char **id)
{
    const char *name = request_param(request, "sandbox");
    *id = NULL;
    if (!name)
        return true;
    DB_ROWS(rows, request->gateway->db, "SELECT id FROM sandboxes WHERE name = ?", name);
    if (db_next(&rows))
        *id = arena_cstr(&request->arena, db_str(&rows, 0));
    if (!db_finish(&rows, &request->err))
        return false;
    return *id ||
           refuse(request, 404, "sandbox '%.80s' not found; see 'ultari sandbox list'", name);
}
