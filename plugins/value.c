#include "base/text.h"
#include "plugins/message.h"
#include "plugins/script.h"
#include "plugins/worker.h"

#include <math.h>

enum { DEPTH_MAX = 60 };

struct str value_check_str(lua_State *lua, int index)
{
    struct str text;
    text.ptr = luaL_checklstring(lua, index, &text.len);
    return text;
}

static void check_depth(lua_State *lua, int depth)
{
    if (depth > DEPTH_MAX)
        luaL_error(lua, "a value is nested more than %d deep, or holds itself", DEPTH_MAX);
    luaL_checkstack(lua, 4, NULL);
}

static void write_string(lua_State *lua, struct str text, const struct value_writer *writer)
{
    if (!writer->as_bytes && !utf8_valid(text))
        luaL_error(lua, "JSON cannot hold bytes that are not UTF-8; encode them first");
    if (writer->out->len + text.len > SCRIPT_MESSAGE_MAX)
        luaL_error(lua, "a value is larger than %d MiB", SCRIPT_MESSAGE_MAX >> 20);
    message_write_string(writer->out, text, writer->as_bytes);
}

static void write_any(lua_State *lua, const struct value_writer *writer, int depth);

static int compare_keys(const void *a, const void *b)
{
    return str_compare(*(const struct str *)a, *(const struct str *)b);
}

static void write_object(lua_State *lua, size_t count, const struct value_writer *writer, int depth)
{
    int table = lua_gettop(lua);
    struct str *keys = lua_newuserdatauv(lua, count * sizeof *keys, 0);
    size_t found = 0, written = 0;
    for (lua_pushnil(lua); found < count && lua_next(lua, table); lua_pop(lua, 1))
        keys[found++] = value_check_str(lua, -2);
    lua_settop(lua, table + 1);
    qsort(keys, found, sizeof *keys, compare_keys);
    buf_add_char(writer->out, '{');
    for (size_t i = 0; i < found; i++) {
        lua_pushlstring(lua, keys[i].ptr, keys[i].len);
        if (lua_rawget(lua, table) == LUA_TFUNCTION && !depth && writer->functions) {
            message_write_string(writer->functions, keys[i], true);
            buf_add_char(writer->functions, ',');
            lua_pop(lua, 1);
            continue;
        }
        buf_add(writer->out, written++ ? STR(",") : STR(""));
        write_string(lua, keys[i], writer);
        buf_add_char(writer->out, ':');
        write_any(lua, writer, depth + 1);
    }
    buf_add_char(writer->out, '}');
    lua_pop(lua, 1);
}

static void write_table(lua_State *lua, const struct value_writer *writer, int depth)
{
    int line = script_table_line(lua, -1);
    size_t count = 0, names = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1), count++)
        names += lua_type(lua, -2) == LUA_TSTRING;
    if (writer->lines)
        buf_printf(writer->lines, "%d,", line);
    if (count && names == count) {
        write_object(lua, count, writer, depth);
        return;
    }
    buf_add_char(writer->out, '[');
    for (size_t i = 0; i < count; i++) {
        if (lua_rawgeti(lua, -1, (lua_Integer)i + 1) == LUA_TNIL)
            luaL_error(lua, "the table made at line %d mixes names with list items, or has a gap",
                       line);
        buf_add(writer->out, i ? STR(",") : STR(""));
        write_any(lua, writer, depth + 1);
    }
    buf_add_char(writer->out, ']');
}

/* Pops the value. */
static void write_any(lua_State *lua, const struct value_writer *writer, int depth)
{
    check_depth(lua, depth);
    int type = lua_type(lua, -1);
    if (type == LUA_TTABLE)
        write_table(lua, writer, depth);
    else if (type == LUA_TSTRING)
        write_string(lua, value_check_str(lua, -1), writer);
    else if (type == LUA_TNIL)
        buf_add(writer->out, STR("null"));
    else if (type == LUA_TBOOLEAN)
        buf_add(writer->out, lua_toboolean(lua, -1) ? STR("true") : STR("false"));
    else if (lua_isinteger(lua, -1))
        buf_printf(writer->out, "%lld", lua_tointeger(lua, -1));
    else if (type == LUA_TNUMBER && isfinite(lua_tonumber(lua, -1)))
        buf_printf(writer->out, "%.17g", lua_tonumber(lua, -1));
    else
        luaL_error(lua, "this %s is not data; use text, finite numbers, booleans and tables",
                   lua_typename(lua, type));
    lua_pop(lua, 1);
}

void value_write(lua_State *lua, int index, const struct value_writer *writer)
{
    luaL_checkstack(lua, 1, NULL);
    lua_pushvalue(lua, index);
    write_any(lua, writer, 0);
}

static void push_any(lua_State *lua, yyjson_val *value, int depth)
{
    check_depth(lua, depth);
    size_t i, count;
    yyjson_val *key, *item;
    if (yyjson_is_arr(value)) {
        lua_newtable(lua);
        yyjson_arr_foreach(value, i, count, item) {
            push_any(lua, item, depth + 1);
            lua_rawseti(lua, -2, (lua_Integer)i + 1);
        }
    } else if (yyjson_is_obj(value)) {
        lua_newtable(lua);
        yyjson_obj_foreach(value, i, count, key, item) {
            push_any(lua, key, depth + 1);
            push_any(lua, item, depth + 1);
            lua_rawset(lua, -3);
        }
    } else if (yyjson_is_str(value)) {
        lua_pushlstring(lua, yyjson_get_str(value), yyjson_get_len(value));
    } else if (yyjson_is_int(value)) {
        lua_pushinteger(lua, yyjson_get_sint(value));
    } else if (yyjson_is_real(value)) {
        lua_pushnumber(lua, yyjson_get_real(value));
    } else if (yyjson_is_bool(value)) {
        lua_pushboolean(lua, yyjson_is_true(value));
    } else {
        lua_pushnil(lua);
    }
}

void value_push(lua_State *lua, yyjson_val *value)
{
    push_any(lua, value, 0);
}
