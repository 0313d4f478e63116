#include "drivers/kubernetes/kubeconfig_files.h"

#include "base/encode.h"
#include "base/pathname.h"

static const struct {
    const char *list, *item;
} section_keys[KUBE_SECTIONS] = {
    [KUBE_CLUSTERS] = {"clusters", "cluster"},
    [KUBE_USERS] = {"users", "user"},
    [KUBE_CONTEXTS] = {"contexts", "context"},
};

struct kube_entry kube_entry_at(const struct kube_entry *entry, const struct doc_node *node)
{
    struct kube_entry other = *entry;
    other.node = node;
    return other;
}

void kube_entry_refuse(const struct kube_entry *entry, const char *key, const char *fault)
{
    const struct doc_node *member = doc_get(entry->node, key);
    const struct doc_node *place = member ? member : entry->node;
    if (!*entry->failed)
        doc_error(entry->err, entry->file, place ? place->at : (struct position){1, 1}, "'%s' %s",
                  key, fault);
    *entry->failed = true;
}

const struct doc_node *kube_entry_member(const struct kube_entry *entry, const char *key,
                                         enum doc_kind kind)
{
    static const char *const faults[] = {
        [DOC_SCALAR] = "must be one value; check the indentation and the brackets",
        [DOC_LIST] = "must be a list; start each item with '- '",
        [DOC_MAP] = "must hold keys and values; check the indentation",
    };
    const struct doc_node *member = doc_get(entry->node, key);
    if (!member || member->kind == DOC_NULL)
        return NULL;
    if (member->kind == kind)
        return member;
    kube_entry_refuse(entry, key, faults[kind]);
    return NULL;
}

static bool is_text(const struct doc_node *node)
{
    return node->kind == DOC_SCALAR && !str_has(node->text, '\0');
}

const char *kube_entry_text(const struct kube_entry *entry, const char *key)
{
    const struct doc_node *member = kube_entry_member(entry, key, DOC_SCALAR);
    if (!member || !member->text.len)
        return NULL;
    if (is_text(member))
        return member->text.ptr;
    kube_entry_refuse(entry, key, "holds a NUL; remove it");
    return NULL;
}

/* 1, 0, or -1 for any other word. */
static int truth_of(struct arena *arena, struct str word)
{
    int place = str_choice("false|true|no|yes|off|on|n|y", str_from(arena_lower(arena, word)));
    return place < 0 ? -1 : place % 2;
}

bool kube_entry_flag(const struct kube_entry *entry, const char *key)
{
    const char *word = kube_entry_text(entry, key);
    int truth = word ? truth_of(entry->arena, str_from(word)) : 0;
    if (truth < 0)
        kube_entry_refuse(entry, key, "must be true or false");
    return truth > 0;
}

const char *kube_entry_path(const struct kube_entry *entry, const char *key)
{
    const char *path = kube_entry_text(entry, key);
    if (!path || path[0] == '/')
        return path;
    return arena_printf(entry->arena, "%.*s/%s", STR_ARG(pathname_folder(str_from(entry->file))),
                        path);
}

struct str kube_entry_base64(const struct kube_entry *entry, const char *key)
{
    AUTO_BUF struct buf joined = {.secret = true}, bytes = {.secret = true};
    for (const char *c = kube_entry_text(entry, key); c && *c; c++)
        if (!strchr(" \t\r\n", *c))
            buf_add_char(&joined, *c);
    if (base64_decode(&bytes, buf_str(&joined)))
        return arena_str(entry->arena, buf_str(&bytes));
    kube_entry_refuse(entry, key, "is not base64; encode the whole PEM file, as 'base64 -w0' does");
    return STR("");
}

const char **kube_entry_texts(const struct kube_entry *entry, const char *key)
{
    const struct doc_node *list = kube_entry_member(entry, key, DOC_LIST);
    size_t count = list ? list->count : 0;
    const char **texts = arena_alloc(entry->arena, count + 1, sizeof *texts);
    for (size_t i = 0; i < count; i++) {
        texts[i] = is_text(&list->items[i]) ? list->items[i].text.ptr : "";
        if (!is_text(&list->items[i]))
            kube_entry_refuse(entry, key, "must list only text; put quotes around each item");
    }
    return texts;
}

// NOLINTNEXTLINE(misc-no-recursion): a document's depth is bounded
static void add_node(struct arena *arena, struct json parent, const char *key,
                     const struct doc_node *node)
{
    uint64_t number;
    if (node->kind == DOC_LIST || node->kind == DOC_MAP) {
        bool is_map = node->kind == DOC_MAP;
        struct json inner = is_map ? json_add_object(parent, key) : json_add_array(parent, key);
        for (size_t i = 0; i < node->count; i++)
            add_node(arena, inner, is_map ? node->items[i].key.ptr : NULL, &node->items[i]);
    } else if (node->kind == DOC_NULL) {
        json_add_text(parent, key, NULL);
    } else if (node->bare && truth_of(arena, node->text) >= 0) {
        json_add_bool(parent, key, truth_of(arena, node->text));
    } else if (node->bare && str_to_u64(node->text, INT64_MAX, &number)) {
        json_add_int(parent, key, (int64_t)number);
    } else {
        json_add_str(parent, key, node->text);
    }
}

yyjson_val *kube_node_json(struct arena *arena, const struct doc_node *node)
{
    struct json holder = json_object(arena);
    if (node)
        add_node(arena, holder, "value", node);
    return yyjson_obj_get(json_freeze(holder), "value");
}

static void add_section(struct kube_files *files, enum kube_section section,
                        const struct kube_entry *root)
{
    const struct doc_node *list = kube_entry_member(root, section_keys[section].list, DOC_LIST);
    for (size_t i = 0; list && i < list->count; i++) {
        struct kube_entry item = kube_entry_at(root, &list->items[i]);
        struct str name = str_from(kube_entry_text(&item, "name"));
        const struct doc_node *node = kube_entry_member(&item, section_keys[section].item, DOC_MAP);
        const struct kube_entry *earlier = map_get(&files->sections[section], name);
        if (earlier && earlier->file == root->file && name.len)
            kube_entry_refuse(&item, "name", "is that of an earlier entry; rename or remove one");
        if (earlier || !name.len)
            continue;
        struct kube_entry *kept = ARENA_NEW(files->arena, struct kube_entry);
        *kept = (struct kube_entry){.file = root->file, .node = node};
        map_put(&files->sections[section], name, kept);
    }
}

bool kube_files_add(struct kube_files *files, const char *path, struct str text, struct err *err)
{
    struct doc_node node;
    bool failed = false;
    const struct kube_entry root = {files->arena, arena_cstr(files->arena, str_from(path)), &node,
                                    err, &failed};
    if (!doc_parse(files->arena, path, text, &node, err))
        return false;
    if (node.kind != DOC_MAP && node.kind != DOC_NULL)
        return doc_fail(err, path, node.at,
                        "this is not a kubeconfig; 'kubectl config view --raw' prints one");
    for (enum kube_section section = 0; section < KUBE_SECTIONS; section++)
        add_section(files, section, &root);
    if (!files->current)
        files->current = kube_entry_text(&root, "current-context");
    return !failed;
}

void kube_files_free(struct kube_files *files)
{
    for (enum kube_section section = 0; section < KUBE_SECTIONS; section++)
        map_free(&files->sections[section]);
}

bool kube_files_find(const struct kube_files *files, enum kube_section section, const char *name,
                     struct kube_entry *entry)
{
    const struct kube_entry *found = map_get(&files->sections[section], str_from(name));
    if (!found)
        return false;
    entry->file = found->file;
    entry->node = found->node;
    return true;
}
