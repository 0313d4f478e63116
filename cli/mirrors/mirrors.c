#include "cli/mirrors/mirrors.h"

#include "base/paths.h"
#include "base/pathwalk.h"
#include "cli/mirrors/clients.h"
#include "cli/mirrors/urls.h"

#include <fnmatch.h>
#include <unistd.h>

enum { SETTINGS_MAX = 256 };

/* A setting or variable that is passed on to the sandbox. */
struct entry {
    struct config_setting setting;
    const char *name;   /* SECTION.KEY, as patterns match it */
    const char *source; /* the file; NULL for a variable */
    bool has_urls, dropped;
};

struct search {
    const struct mirrors *mirrors;
    struct arena *arena;
    const struct client *client;
    struct preset *preset;
    const char *file; /* that is being read */
    struct entry *entries;
    size_t count;
    struct mirror_place *places; /* those granted so far */
    size_t place_count;
};

static const char *plain_name(struct arena *arena, struct str section, struct str key)
{
    AUTO_BUF struct buf name = {0};
    const struct str parts[] = {section, section.len ? STR(".") : STR(""), key};
    for (const struct str *part = parts; part < parts + ARRAY_LEN(parts); part++)
        for (size_t i = 0; i < part->len; i++)
            if (!str_has(STR("[]\"' "), part->ptr[i]))
                buf_add_char(&name, (char)(part->ptr[i] == '_' ? '-' : ascii_lower(part->ptr[i])));
    return arena_cstr(arena, buf_str(&name));
}

static bool matches(struct arena *arena, const char *patterns, const char *name)
{
    for (struct str rest = str_from(patterns), pattern; str_next(&rest, '|', &pattern);)
        if (fnmatch(arena_cstr(arena, pattern), name, 0) == 0)
            return true;
    return false;
}

/* ---- Gathering ---- */

static bool overrides(const struct client *client, const struct entry *new, const struct entry *old)
{
    if (new->source)
        return strcmp(old->name, new->name) == 0 && old->setting.instance == new->setting.instance;
    const char *dot = strrchr(old->name, '.');
    return old->source &&
           strcmp(new->name + strlen(client->prefix), dot ? dot + 1 : old->name) == 0;
}

static void add_entry(struct search *s, struct entry entry, const char *urls, const char *others)
{
    entry.has_urls = matches(s->arena, urls, entry.name);
    if (!entry.has_urls && !matches(s->arena, others, entry.name))
        return;
    if (s->count == SETTINGS_MAX)
        policy_edit_note(s->mirrors->edit, "preset '%s' takes only the first %d settings",
                         s->client->preset, SETTINGS_MAX);
    if (s->count > SETTINGS_MAX)
        return;
    for (struct entry *old = s->entries; old < s->entries + s->count; old++)
        old->dropped |= overrides(s->client, &entry, old);
    entry.dropped = s->count == SETTINGS_MAX;
    *ARENA_PUSH(s->arena, s->entries, s->count) = entry;
}

static void take_setting(void *context, const struct config_setting *setting)
{
    struct search *s = context;
    add_entry(s,
              (struct entry){*setting, plain_name(s->arena, setting->section, setting->key),
                             .source = s->file},
              s->client->url_settings, s->client->other_settings);
}

static const char *locate(struct arena *arena, const struct client_file *file)
{
    const char *base = file->variable ? getenv(file->variable) : NULL;
    base = base && base[0] ? base : file->fallback;
    if (!base || (base[0] == '~' && !paths_user_home()))
        return NULL;
    bool in_home = base[0] == '~';
    return arena_printf(arena, "%s%s%s", in_home ? paths_user_home() : "", base + in_home,
                        file->path);
}

static void gather_files(struct search *s)
{
    for (const struct client_file *file = s->client->files; file->path; file++) {
        AUTO_BUF struct buf text = {.secret = true};
        s->file = locate(s->arena, file);
        if (s->file && config_read(s->mirrors, s->file, &text))
            config_parse(s->arena, buf_str(&text), s->client->syntax, take_setting, s);
    }
}

static void gather_variables(struct search *s)
{
    for (char **variable = environ; *variable; variable++) {
        struct entry entry = {0};
        if (!str_cut(str_from(*variable), '=', &entry.setting.key, &entry.setting.value) ||
            !entry.setting.value.len || !str_consists_of(entry.setting.key, "_"))
            continue;
        entry.name = plain_name(s->arena, STR(""), entry.setting.key);
        add_entry(s, entry, s->client->url_variables, s->client->other_variables);
    }
}

/* ---- Granting ---- */

static void grant(struct search *s, const struct mirror_place *place)
{
    for (const struct mirror_place *old = s->places; old < s->places + s->place_count; old++)
        if (host_equal(&old->host, &place->host) && old->port == place->port)
            return;
    *ARENA_PUSH(s->arena, s->places, s->place_count) = *place;
    preset_add_mirror(s->arena, s->preset, host_str(&place->host), place->port, s->client->git);
}

/* Never quotes the value. */
static void remark(struct search *s, const struct entry *entry, const char *what)
{
    policy_edit_note(s->mirrors->edit, "preset '%s': %.*s%s%s %s", s->client->preset,
                     STR_ARG(entry->setting.key), entry->source ? " in " : "", entry->source ?: "",
                     what);
}

/* Cleans the entry's value. False if the sandbox is not to see it. */
static bool grant_entry(struct search *s, struct entry *entry)
{
    struct str value = entry->setting.value;
    struct mirror_urls urls;
    if (entry->has_urls ? !mirror_urls_read(s->arena, value, &urls)
                        : !str_consists_of(value, " \"',*-_./:")) {
        remark(s, entry, "is passed over, since it is not plain URLs or names; write them out");
        return false;
    }
    struct mirror_place place = {0};
    struct err unused;
    if (strcmp(entry->name, "gh-host") == 0 &&
        host_parse_authority(value, 443, &place.host, &place.port, &unused))
        grant(s, &place);
    if (!entry->has_urls)
        return true;
    FOR_EACH(each, urls.places)
        grant(s, each);
    if (urls.may_be_key)
        remark(s, entry,
               "may have a key in its path, so its host is allowed but the sandbox is "
               "not told the URL; pass it with --env if it has none");
    else if (urls.had_login)
        remark(s, entry, "has a login, which stays outside; a provider can supply it");
    else if (s->mirrors->running && urls.places.count)
        remark(s, entry, "is allowed, but clients in a running sandbox must be pointed at it");
    entry->setting.value = urls.text;
    return !urls.may_be_key;
}

/* A mirror on the loopback has another name inside, under which pip would pass it over. */
static void trust_local_mirrors(struct search *s)
{
    AUTO_BUF struct buf hosts = {0};
    for (const struct mirror_place *p = s->places; p < s->places + s->place_count; p++)
        if (p->plain && host_is_door(&p->host))
            buf_printf(&hosts, " %s:%u", p->host.name, p->port);
    if (!hosts.len)
        return;
    /* Each list replaces those that it outranks, so all of them need the names. */
    bool has_global = false;
    for (struct entry *e = s->entries; e < s->entries + s->count; e++) {
        if (e->dropped || e->has_urls)
            continue;
        e->setting.value =
            str_from(arena_printf(s->arena, "%.*s%s", STR_ARG(e->setting.value), buf_cstr(&hosts)));
        has_global |= !e->source || strcmp(e->name, "global.trusted-host") == 0;
    }
    struct config_setting setting = {.section = STR("[global]"),
                                     .key = STR("trusted-host"),
                                     .value = arena_str(s->arena, str_trim(buf_str(&hosts)))};
    if (!has_global)
        *ARENA_PUSH(s->arena, s->entries, s->count) =
            (struct entry){setting, "global.trusted-host", .source = s->client->inside};
}

static bool same_section(const struct entry *a, const struct entry *b)
{
    return str_eq(a->setting.section, b->setting.section) &&
           a->setting.instance == b->setting.instance;
}

/* Writes the entries that are in the section of `first`, and drops them. */
static void write_section(struct search *s, const struct entry *first, struct buf *text)
{
    if (first->setting.section.len)
        buf_printf(text, "%.*s\n", STR_ARG(first->setting.section));
    for (struct entry *e = s->entries; e < s->entries + s->count; e++) {
        if (e->dropped || !same_section(e, first))
            continue;
        buf_printf(text, "%.*s=%.*s\n", STR_ARG(e->setting.key), STR_ARG(e->setting.value));
        e->dropped = true;
    }
}

/* Variables stay variables and settings stay in the home, so that a project's own settings rank
 * against them as they do outside. */
static void pass_on(struct search *s)
{
    struct policy_needs *needs = &s->mirrors->edit->needs;
    for (struct entry *e = s->entries; e < s->entries + s->count; e++)
        e->dropped = e->dropped || !grant_entry(s, e);
    if (s->client->needs_trusted_host)
        trust_local_mirrors(s);
    for (struct entry *e = s->entries; e < s->entries + s->count; e++) {
        if (e->dropped || e->source)
            continue;
        policy_need(s->arena, &needs->env,
                    arena_printf(s->arena, "%.*s=%.*s", STR_ARG(e->setting.key),
                                 STR_ARG(e->setting.value)));
        e->dropped = true;
    }
    AUTO_BUF struct buf text = {0};
    write_section(s, &(struct entry){0}, &text);
    for (const struct entry *e = s->entries; e < s->entries + s->count; e++)
        if (!e->dropped)
            write_section(s, e, &text);
    const char *file = arena_printf(s->arena, "%s=%s", s->client->inside, buf_cstr(&text));
    if (text.len && !(needs->home_files && cstr_list_has(needs->home_files, file)))
        policy_need(s->arena, &needs->home_files, file);
}

/* ---- The clients that are asked ---- */

static void take_npm_answer(void *context, const struct config_setting *setting)
{
    struct search *s = context;
    if (str_eq(setting->key, STR("globalconfig")) &&
        config_is_trusted(s->mirrors, setting->value.ptr))
        s->file = setting->value.ptr;
    else if (s->file)
        take_setting(s, setting);
}

/* Only npm knows its default, and where its global file is. */
static void ask_npm(struct search *s)
{
    static const char *const command[] = {"npm",
                                          "config",
                                          "get",
                                          "globalconfig",
                                          "registry",
                                          "--userconfig=/dev/null",
                                          "--update-notifier=false",
                                          "--logs-max=0",
                                          NULL};
    for (const struct entry *e = s->entries; e < s->entries + s->count; e++)
        if (strcmp(e->name, "registry") == 0 || !e->source)
            return;
    AUTO_BUF struct buf answer = {.secret = true};
    s->file = NULL;
    if (config_ask(s->mirrors, command, &answer))
        config_parse(s->arena, buf_str(&answer), CONFIG_LINES, take_npm_answer, s);
}

/* Its sources are in /etc, which the sandbox shares, so they are not passed on. */
static void grant_apt_source(struct search *s, struct str uri)
{
    struct mirror_urls urls;
    if (!mirror_urls_read(s->arena, uri, &urls))
        return;
    FOR_EACH(place, urls.places)
        if (!host_is_door(&place->host))
            grant(s, place);
}

static void grant_apt_list(struct search *s, struct str path)
{
    AUTO_BUF struct buf text = {.secret = true};
    if (!config_read(s->mirrors, arena_cstr(s->arena, path), &text))
        return;
    for (struct str rest = buf_str(&text), line; str_next(&rest, '\n', &line);)
        grant_apt_source(s, str_trim(str_head(line, str_find(line, '\t'))));
}

static void ask_apt(struct search *s)
{
    /* With its lists in sight, apt may spend a second on indexing every package. */
    static const char *const command[] = {"apt-get",
                                          "indextargets",
                                          "--no-release-info",
                                          "--format",
                                          "$(REPO_URI) $(SOURCESENTRY)",
                                          "-oDir::State::Lists=/dev/null",
                                          "-oDir::State::status=/dev/null",
                                          "-oDir::Cache::pkgcache=",
                                          "-oDir::Cache::srcpkgcache=",
                                          NULL};
    const char *config = getenv("APT_CONFIG");
    AUTO_BUF struct buf answer = {.secret = true};
    if ((config && config[0] && !config_is_trusted(s->mirrors, config)) ||
        !config_ask(s->mirrors, command, &answer))
        return;
    struct str rest = buf_str(&answer), previous = {0}, uri, entry;
    for (struct str line; str_next(&rest, '\n', &line); previous = line) {
        if (str_eq(line, previous) || !str_cut(line, ' ', &uri, &entry) ||
            !config_is_trusted(s->mirrors,
                               arena_cstr(s->arena, str_head(entry, str_find_last(entry, ':')))))
            continue;
        if (str_consume(&uri, STR("mirror+file:")))
            grant_apt_list(s, str_head(uri, uri.len - str_ends(uri, STR("/"))));
        else
            grant_apt_source(s, uri);
    }
}

struct mirrors mirrors_from_here(struct policy_edit *edit, const char *workdir)
{
    struct mirrors mirrors = {.edit = edit};
    struct pathwalk home = {0}, here = {0};
    (void)pathwalk(&home, paths_user_home() ?: "/");
    /* No sandbox is given such a work directory. */
    if (pathwalk_from_here(&here, ".") && !path_in(home.real, here.real) &&
        !path_in("/etc", here.real))
        policy_need(edit->arena, &mirrors.shared, ".");
    if (workdir)
        policy_need(edit->arena, &mirrors.shared, workdir);
    return mirrors;
}

bool mirrors_add(const struct mirrors *mirrors, struct preset *preset, struct err *err)
{
    const char *name = preset->about.name.ptr;
    for (const struct client *client = clients; client->preset; client++) {
        if (strcmp(client->preset, name) != 0)
            continue;
        struct search s = {mirrors, mirrors->edit->arena, client, .preset = preset};
        gather_files(&s);
        gather_variables(&s);
        if (strcmp(name, "npm") == 0)
            ask_npm(&s);
        if (strcmp(name, "apt") == 0)
            ask_apt(&s);
        pass_on(&s);
    }
    return preset->rules.items[0].endpoints.count ||
           fail(err, "preset '%s' takes its hosts from your own %s, which names none here; %s",
                name, name,
                strcmp(name, "npm") == 0 ? "install it, or set 'registry' in ~/.npmrc"
                                         : "install it, and give it an http or https source");
}
