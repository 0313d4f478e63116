/* What every script may use. None of it reaches outside the worker. */
#include "base/digest.h"
#include "base/encode.h"
#include "base/loop.h"
#include "plugins/worker.h"

#include <lualib.h>
#include <sys/random.h>
#include <time.h>

enum { RANDOM_MAX = 256 };

/* One for all functions, so that an error raised halfway leaks nothing. */
static struct buf *scratch(void)
{
    static struct buf buf;
    buf.len = 0;
    return &buf;
}

static int push_str(lua_State *lua, struct str text)
{
    lua_pushlstring(lua, text.ptr, text.len);
    return 1;
}

static void hex_encode(struct buf *out, struct str bytes)
{
    buf_add_hex(out, bytes.ptr, bytes.len);
}

static const struct coding {
    const char *name;
    void (*encode)(struct buf *out, struct str bytes);
    bool (*decode)(struct buf *out, struct str text);
} codings[] = {
    {"base64", base64_encode, base64_decode},
    {"base64url", base64url_encode, base64_decode},
    {"hex", hex_encode, hex_decode},
    {"url", percent_encode, percent_decode},
};

static int encode(lua_State *lua)
{
    const struct coding *coding = lua_touserdata(lua, lua_upvalueindex(1));
    struct str bytes = value_check_str(lua, 1);
    struct buf *out = scratch();
    coding->encode(out, bytes);
    return push_str(lua, buf_str(out));
}

static int decode(lua_State *lua)
{
    const struct coding *coding = lua_touserdata(lua, lua_upvalueindex(1));
    struct str text = value_check_str(lua, 1);
    struct buf *out = scratch();
    if (!coding->decode(out, text))
        return luaL_error(lua, "that is not valid %s text", coding->name);
    return push_str(lua, buf_str(out));
}

static int encode_json(lua_State *lua)
{
    luaL_checkany(lua, 1);
    struct buf *out = scratch();
    value_write(lua, 1, &(struct value_writer){.out = out});
    return push_str(lua, buf_str(out));
}

/* The parser works in memory of Lua's, so it counts against the budget. */
static int decode_json(lua_State *lua)
{
    struct str text = value_check_str(lua, 1);
    size_t size = yyjson_read_max_memory_usage(text.len, 0);
    yyjson_alc pool;
    yyjson_alc_pool_init(&pool, lua_newuserdatauv(lua, size, 0), size);
    yyjson_read_err fault;
    yyjson_doc *doc = yyjson_read_opts((char *)text.ptr, text.len, 0, &pool, &fault);
    if (!doc)
        return luaL_error(lua, "invalid JSON at byte %d: %s", (int)fault.pos, fault.msg);
    value_push(lua, yyjson_doc_get_root(doc));
    return 1;
}

static int sha256(lua_State *lua)
{
    struct digest digest = digest_sha256(value_check_str(lua, 1));
    return push_str(lua, digest_str(&digest));
}

static int hmac_sha256(lua_State *lua)
{
    struct digest digest = digest_hmac_sha256(value_check_str(lua, 1), value_check_str(lua, 2));
    return push_str(lua, digest_str(&digest));
}

static int random_bytes(lua_State *lua)
{
    char bytes[RANDOM_MAX];
    lua_Integer count = luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, count > 0 && count <= RANDOM_MAX, 1, "from 1 to 256 expected");
    if (getrandom(bytes, (size_t)count, 0) != count)
        return luaL_error(lua, "the kernel gave no random bytes");
    return push_str(lua, (struct str){bytes, (size_t)count});
}

static int now(lua_State *lua)
{
    lua_pushinteger(lua, (lua_Integer)(clock_wall_ms() / 1000));
    return 1;
}

static int date(lua_State *lua)
{
    const char *format = luaL_checkstring(lua, 1);
    time_t seconds = luaL_optinteger(lua, 2, (lua_Integer)(clock_wall_ms() / 1000));
    struct tm parts;
    char text[256];
    size_t len = gmtime_r(&seconds, &parts) ? strftime(text, sizeof text, format, &parts) : 0;
    if (!len)
        return luaL_error(lua, "cannot write that date; check the format");
    return push_str(lua, (struct str){text, len});
}

/* A finalizer would run in the midst of our own functions, and with no count of lines. */
static int set_metatable(lua_State *lua)
{
    lua_settop(lua, 2);
    lua_pushliteral(lua, "__gc");
    if (lua_istable(lua, 2) && lua_rawget(lua, 2) != LUA_TNIL)
        return luaL_error(lua, "scripts have no finalizers; remove '__gc'");
    lua_settop(lua, 2);
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

static void open_standard(lua_State *lua)
{
    static const luaL_Reg parts[] = {{LUA_GNAME, luaopen_base},
                                     {LUA_TABLIBNAME, luaopen_table},
                                     {LUA_MATHLIBNAME, luaopen_math},
                                     {LUA_UTF8LIBNAME, luaopen_utf8},
                                     {LUA_STRLIBNAME, luaopen_string}};
    static const char *const withheld[] = {"load",  "loadfile", "dofile",
                                           "print", "warn",     "collectgarbage"};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        luaL_requiref(lua, parts[i].name, parts[i].func, true);
    lua_pushnil(lua);
    lua_setfield(lua, -2, "dump");
    lua_pop(lua, (int)ARRAY_LEN(parts));
    for (size_t i = 0; i < ARRAY_LEN(withheld); i++) {
        lua_pushnil(lua);
        lua_setglobal(lua, withheld[i]);
    }
    lua_getglobal(lua, "setmetatable");
    lua_pushcclosure(lua, set_metatable, 1);
    lua_setglobal(lua, "setmetatable");
}

void library_open(lua_State *lua)
{
    static const luaL_Reg plain[] = {{"sha256", sha256},       {"hmac_sha256", hmac_sha256},
                                     {"random", random_bytes}, {"time", now},
                                     {"date", date},           {0}};
    static const luaL_Reg json[] = {{"encode", encode_json}, {"decode", decode_json}, {0}};
    static const luaL_Reg coder[] = {{"encode", encode}, {"decode", decode}, {0}};
    open_standard(lua);
    lua_newtable(lua);
    luaL_setfuncs(lua, plain, 0);
    lua_newtable(lua);
    luaL_setfuncs(lua, json, 0);
    lua_setfield(lua, -2, "json");
    for (size_t i = 0; i < ARRAY_LEN(codings); i++) {
        lua_newtable(lua);
        lua_pushlightuserdata(lua, (void *)&codings[i]);
        luaL_setfuncs(lua, coder, 1);
        lua_setfield(lua, -2, codings[i].name);
    }
    lua_pushvalue(lua, -1);
    lua_setglobal(lua, "ultari");
}
