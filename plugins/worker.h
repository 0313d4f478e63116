/* The inside of a worker: the only process that runs Lua. It serves one call and exits. */
#pragma once

#include "base/json.h"

#include <lauxlib.h>

/* Confines this process, which must hold nothing but `socket`, and serves the call on it. */
__attribute__((noreturn)) void script_worker_main(int socket);

/* The line of the script at which the table at `index` was made. */
int script_table_line(lua_State *lua, int index);

/* ---- Values; these raise Lua errors ---- */

struct value_writer {
    struct buf *out;
    bool as_bytes;         /* for a message; otherwise strings must be UTF-8 */
    struct buf *lines;     /* if set, gets the line of each table and a comma */
    struct buf *functions; /* if set, gets the top table's functions in the same way */
};

/* Appends the value at `index` as JSON, with keys in order. */
void value_write(lua_State *lua, int index, const struct value_writer *writer);
/* NULL and null are nil. */
void value_push(lua_State *lua, yyjson_val *value);
struct str value_check_str(lua_State *lua, int index);

/* Opens the harmless parts of Lua's library and ours, and leaves the table `ultari` on the stack.
 */
void library_open(lua_State *lua);
