#include "plugins/worker.h"

#include "base/file.h"
#include "base/filter.h"
#include "plugins/message.h"
#include "plugins/script.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

/* The kernel's own limits lie behind the budgets, for a worker that a script has taken over. */
enum { READ_SIZE = 16 << 10, HARD_CPU_SECONDS = 2, HARD_MEMORY = 8 * SCRIPT_MEMORY_MAX };

/* In front of each block that Lua allocates. */
struct block_head {
    _Alignas(max_align_t) int line;
};

static int peer;
static volatile sig_atomic_t current_line;
static size_t memory_used;
static struct block_head *newest_table; /* if it was made on the current line */
static struct buf outgoing;

/* Also from the signal handler, and from inside the allocator. With musl, formatting numbers and
 * plain text takes no lock and allocates nothing. */
// NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c)
static __attribute__((noreturn)) void give_up(const char *budget, int amount, const char *unit)
{
    char text[160];
    int len = snprintf(text, sizeof text,
                       "{\"line\":%d,\"error\":\"the script used up its %s budget of %d %s\"}\n",
                       current_line, budget, amount, unit);
    _exit(!fd_write_all(peer, (struct str){text, (size_t)len}));
}
// NOLINTEND(bugprone-signal-handler,cert-sig30-c)

static void time_spent(int signal)
{
    (void)signal;
    give_up("time", SCRIPT_CPU_MS, "ms");
}

/* A refusal makes Lua collect garbage and ask again. The second ends the call, where an error could
 * have been caught. */
static void *allocate(void *unused, void *block, size_t old_size, size_t size)
{
    (void)unused;
    static bool refused;
    struct block_head *head = block ? (struct block_head *)block - 1 : NULL;
    size_t others = memory_used - (block ? old_size + sizeof *head : 0);
    if (!size) {
        newest_table = head == newest_table ? NULL : newest_table;
        free(head);
        memory_used = others;
        return NULL;
    }
    if (size > SCRIPT_MEMORY_MAX || others + size > SCRIPT_MEMORY_MAX) {
        if (refused || size > SCRIPT_MEMORY_MAX)
            give_up("memory", SCRIPT_MEMORY_MAX >> 20, "MiB");
        refused = true;
        return NULL;
    }
    refused &= size <= old_size && block;
    head = mem_resize(head, 1, sizeof *head + size);
    head->line = current_line;
    if (!block && old_size == LUA_TTABLE)
        newest_table = head;
    memory_used = others + size + sizeof *head;
    return head + 1;
}

int script_table_line(lua_State *lua, int index)
{
    return ((const struct block_head *)lua_topointer(lua, index) - 1)->line;
}

/* Lua gives a table the line of whatever comes before its '{'. One that is still empty when the
 * next line starts is being filled there. */
static void note_line(lua_State *lua, lua_Debug *place)
{
    current_line = place->currentline;
    int top = lua_gettop(lua);
    for (int i = 1; newest_table && lua_getlocal(lua, place, i); i++) {
        bool is_newest = lua_istable(lua, -1) && lua_topointer(lua, -1) == newest_table + 1;
        lua_pushnil(lua);
        if (is_newest && !lua_next(lua, -2))
            newest_table->line = current_line;
        lua_settop(lua, top);
    }
    newest_table = NULL;
}

static bool restrict_calls(void)
{
    static const struct filter_rule allowed[] = {
        {.call = SYS_read, .action = SECCOMP_RET_ALLOW},
        {.call = SYS_write, .action = SECCOMP_RET_ALLOW},
        {.call = SYS_brk, .action = SECCOMP_RET_ALLOW},
        {SYS_mmap, SECCOMP_RET_ALLOW, {ARG_MASKED_IS(2, PROT_EXEC, 0)}},
        {SYS_mprotect, SECCOMP_RET_ALLOW, {ARG_MASKED_IS(2, PROT_EXEC, 0)}},
        {.call = SYS_mremap, .action = SECCOMP_RET_ALLOW},
        {.call = SYS_munmap, .action = SECCOMP_RET_ALLOW},
        {.call = SYS_clock_gettime, .action = SECCOMP_RET_ALLOW},
        {.call = SYS_getrandom, .action = SECCOMP_RET_ALLOW},
        {.call = SYS_exit_group, .action = SECCOMP_RET_ALLOW},
    };
    static struct filter filter = {.allow_list = true};
    filter_add(&filter, allowed, ARRAY_LEN(allowed));
    return filter_compile(&filter, filter.rules[filter.rule_count - 1].call) &&
           filter_enforce(&filter);
}

/* A limit that is lower already makes setrlimit fail, which is as good. */
static bool confine(void)
{
    struct itimerval budget = {.it_value.tv_usec = SCRIPT_CPU_MS * 1000L};
    (void)setrlimit(RLIMIT_CPU, &(struct rlimit){HARD_CPU_SECONDS, HARD_CPU_SECONDS});
    (void)setrlimit(RLIMIT_AS, &(struct rlimit){HARD_MEMORY, HARD_MEMORY});
    return signal(SIGPROF, time_spent) != SIG_ERR && setitimer(ITIMER_PROF, &budget, NULL) == 0 &&
           restrict_calls();
}

/* The caller sends one line and waits, so a line ends where a read does. */
static yyjson_val *receive(struct arena *arena)
{
    AUTO_BUF struct buf line = {0};
    while (!str_ends(buf_str(&line), STR("\n"))) {
        char *room = buf_reserve(&line, READ_SIZE);
        ssize_t count = read(peer, room, line.capacity - line.len);
        if (count <= 0)
            _exit(EXIT_FAILURE);
        line.len += (size_t)count;
    }
    yyjson_val *message;
    struct err err;
    if (!message_read(arena, buf_str(&line), &message, &err))
        _exit(EXIT_FAILURE);
    return message;
}

static void start_message(struct str opening)
{
    outgoing.len = 0;
    buf_add(&outgoing, opening);
}

static void send_message(void)
{
    buf_add(&outgoing, STR("}\n"));
    if (!fd_write_all(peer, buf_str(&outgoing)))
        _exit(EXIT_FAILURE);
}

static int use_capability(lua_State *lua)
{
    static struct arena arena;
    lua_settop(lua, 1);
    start_message(STR("{\"capability\":"));
    message_write_string(&outgoing, value_check_str(lua, lua_upvalueindex(1)), true);
    buf_add(&outgoing, STR(",\"value\":"));
    value_write(lua, 1, &(struct value_writer){.out = &outgoing, .as_bytes = true});
    send_message();
    arena_free(&arena);
    yyjson_val *answer = receive(&arena);
    if (yyjson_obj_get(answer, "error"))
        return luaL_error(lua, "%s", json_get_text(answer, "error"));
    value_push(lua, yyjson_obj_get(answer, "value"));
    return 1;
}

static void offer_capabilities(lua_State *lua, yyjson_val *names)
{
    yyjson_arr_iter each = yyjson_arr_iter_with(names);
    for (yyjson_val *name; (name = yyjson_arr_iter_next(&each));) {
        value_push(lua, name);
        lua_pushcclosure(lua, use_capability, 1);
        lua_setfield(lua, -2, json_str(name).ptr);
    }
}

/* Each item of `list` ends in a comma. */
static void add_list(const char *key, const struct buf *list)
{
    buf_printf(&outgoing, ",\"%s\":[", key);
    buf_add(&outgoing, str_head(buf_str(list), list->len - (list->len > 0)));
    buf_add_char(&outgoing, ']');
}

static void send_values(lua_State *lua, bool describe)
{
    static struct buf lines, functions;
    struct value_writer writer = {&outgoing, true, &lines, describe ? &functions : NULL};
    start_message(STR("{\"values\":["));
    for (int i = 1; i <= lua_gettop(lua); i++) {
        buf_add(&outgoing, i > 1 ? STR(",") : STR(""));
        value_write(lua, i, &writer);
    }
    buf_add_char(&outgoing, ']');
    add_list("functions", &functions);
    add_list("lines", &lines);
    send_message();
}

/* The chunk has no name, so Lua's messages start with ":LINE: ". */
static int run(lua_State *lua)
{
    yyjson_val *call = lua_touserdata(lua, 1);
    library_open(lua);
    offer_capabilities(lua, yyjson_obj_get(call, "capabilities"));
    lua_settop(lua, 0);
    lua_sethook(lua, note_line, LUA_MASKLINE, 0);
    struct str source = json_str(yyjson_obj_get(call, "source"));
    str_consume(&source, STR("\xef\xbb\xbf"));
    if (luaL_loadbufferx(lua, source.ptr, source.len, "=", "t") != LUA_OK)
        return lua_error(lua);
    lua_call(lua, 0, 1);
    if (!lua_istable(lua, 1))
        return luaL_error(lua, "the script returned no table; end it with 'return { ... }'");

    const char *function = json_get_text(call, "function");
    if (*function) {
        if (lua_getfield(lua, 1, function) != LUA_TFUNCTION)
            return luaL_error(lua, "the script has no function '%s'", function);
        lua_remove(lua, 1);
        value_push(lua, yyjson_obj_get(call, "argument"));
        lua_call(lua, 1, LUA_MULTRET);
    }
    send_values(lua, !*function);
    return 0;
}

static void send_error(lua_State *lua)
{
    struct str text = STR("the script raised an error that is not text");
    if (lua_type(lua, -1) == LUA_TSTRING)
        text = value_check_str(lua, -1);
    uint64_t line = (uint64_t)current_line;
    struct str rest = text, number;
    if (str_consume(&rest, STR(":")) && str_cut(rest, ':', &number, &rest) &&
        str_to_u64(number, INT32_MAX, &line))
        text = str_trim(rest);
    start_message(STR("{\"line\":"));
    buf_add_u64(&outgoing, line);
    buf_add(&outgoing, STR(",\"error\":"));
    message_write_string(&outgoing, text, true);
    send_message();
}

void script_worker_main(int socket)
{
    peer = socket;
    if (!confine())
        _exit(EXIT_FAILURE);
    struct arena arena = {0};
    lua_State *lua = lua_newstate(allocate, NULL);
    lua_pushcfunction(lua, run);
    lua_pushlightuserdata(lua, receive(&arena));
    int status = lua_pcall(lua, 1, 0, 0);
    if (status == LUA_ERRMEM)
        give_up("memory", SCRIPT_MEMORY_MAX >> 20, "MiB");
    if (status != LUA_OK)
        send_error(lua);
    _exit(EXIT_SUCCESS);
}
