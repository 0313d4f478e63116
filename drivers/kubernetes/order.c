#include "drivers/kubernetes/order.h"

#include "policy/print.h"

static void content_layout(struct wire *w, void *item)
{
    wire_str(w, item);
}

static void file_layout(struct wire *w, void *item)
{
    struct order_file *file = item;
    wire_cstr(w, &file->path);
    wire_cstr(w, &file->link);
    wire_u32(w, &file->content);
}

void order_layout(struct wire *w, void *message)
{
    struct order *m = message;
    wire_cstr(w, &m->version);
    wire_str(w, &m->policy);
    wire_cstr(w, &m->command);
    wire_cstr(w, &m->address_range);
    wire_cstr_list(w, &m->added_variables);
    m->contents =
        wire_array(w, m->contents, &m->content_count, sizeof *m->contents, content_layout);
    m->files = wire_array(w, m->files, &m->file_count, sizeof *m->files, file_layout);
    m->late_files =
        wire_array(w, m->late_files, &m->late_count, sizeof *m->late_files, file_layout);
    wire_str(w, &m->java_store);
}

void order_answer_layout(struct wire *w, void *message)
{
    struct order_answer *m = message;
    wire_cstr(w, &m->failure);
    wire_str(w, &m->image_policy);
    msg_planned_layout(w, &m->planned);
}

static struct order_file write_file(struct order *order, struct arena *arena,
                                    const struct spec_file *file, const char *link)
{
    uint32_t place = 0;
    while (place < order->content_count && !str_eq(order->contents[place], file->content))
        place++;
    if (place == order->content_count)
        *ARENA_PUSH(arena, order->contents, order->content_count) = file->content;
    return (struct order_file){file->path, link, place};
}

struct order order_write(const struct spec_request *request, struct arena *arena)
{
    struct order order = {.version = ULTARI_VERSION};
    if (!request->policy)
        return order;
    order.policy = policy_yaml(request->policy, arena);
    order.command = request->command;
    order.address_range = settings_text(&request->settings, SETTING_DNS_ADDRESS_RANGE);
    for (size_t i = 0; i < request->file_count; i++)
        *ARENA_PUSH(arena, order.files, order.file_count) =
            write_file(&order, arena, &request->files[i], NULL);
    for (const struct spec_late_file *late = request->late_files; late && late->file.path; late++)
        *ARENA_PUSH(arena, order.late_files, order.late_count) =
            write_file(&order, arena, &late->file, late->link);
    AUTO_BUF struct buf java_store = {0};
    if (request->source.add_java_store)
        request->source.add_java_store(request->source.context, &java_store);
    order.java_store = arena_str(arena, buf_str(&java_store));
    return order;
}

static struct spec_file read_file(const struct order *order, const struct order_file *file)
{
    bool known = file->content < order->content_count;
    return (struct spec_file){file->path, known ? order->contents[file->content] : STR("")};
}

static void add_java_store(void *order, struct buf *out)
{
    buf_add(out, ((const struct order *)order)->java_store);
}

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

bool order_read(struct order *order, struct arena *arena, struct spec_request *out, struct err *err)
{
    struct spec_file *files = arena_alloc(arena, order->file_count, sizeof *files);
    struct spec_late_file *late = arena_alloc(arena, order->late_count + 1, sizeof *late);
    for (size_t i = 0; i < order->file_count; i++)
        files[i] = read_file(order, &order->files[i]);
    for (size_t i = 0; i < order->late_count; i++)
        late[i] = (struct spec_late_file){read_file(order, &order->late_files[i]),
                                          text_or_null(order->late_files[i].link)};
    *out = (struct spec_request){
        .settings.values[SETTING_DNS_ADDRESS_RANGE] = order->address_range,
        .command = text_or_null(order->command),
        .files = files,
        .file_count = order->file_count,
        .late_files = order->late_count ? late : NULL,
        .source = {.add_java_store = order->java_store.len ? add_java_store : NULL,
                   .context = order},
    };
    return policy_parse_effective("the sandbox's policy", order->policy, &out->policy, err);
}
