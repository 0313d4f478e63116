#include "drivers/git/remotes.h"

#include "base/map.h"
#include "drivers/git/keys.h"
#include "policy/schema.h"

/* What one configuration says of remotes. */
struct remotes {
    struct map with_url; /* by name */
    struct map namings;  /* by naming() */
    struct arena arena;
};

static void remotes_free(struct remotes *remotes)
{
    map_free(&remotes->with_url);
    map_free(&remotes->namings);
    arena_free(&remotes->arena);
}

static struct str naming(struct remotes *remotes, const struct git_setting *setting)
{
    return str_from(
        arena_printf(&remotes->arena, "%s=%.*s", setting->value, STR_ARG(setting->key)));
}

static struct remotes remotes_of(const struct git_config *config)
{
    struct remotes remotes = {0};
    FOR_EACH(setting, *config) {
        struct str name = setting->key;
        if (git_key_names_remote(setting))
            map_put(&remotes.namings, naming(&remotes, setting), setting);
        else if (str_consume(&name, STR("remote.")) && str_ends(name, STR(".url")))
            map_put(&remotes.with_url, str_head(name, name.len - strlen(".url")), setting);
    }
    return remotes;
}

/* Some versions of git let an empty URL cancel those before it. */
static bool dangles(const struct remotes *remotes, const struct git_setting *setting)
{
    if (!git_key_names_remote(setting))
        return false;
    const struct git_setting *url = map_get(&remotes->with_url, str_from(setting->value));
    return !url || !str_from(url->value).len;
}

static bool has(struct remotes *remotes, const struct git_setting *setting)
{
    return map_get(&remotes->namings, naming(remotes, setting)) != NULL;
}

static bool is_listed(void *keys, const struct git_setting *setting, UNUSED bool removed)
{
    return map_get(keys, setting->key) != NULL;
}

static void keep_quietly(UNUSED void *keys, UNUSED struct str key)
{
}

void git_remotes_merge(const struct git_config *before, const struct git_config *after,
                       const struct git_config *onto, const struct git_config_judge *judge,
                       struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(remotes_free) struct remotes hosts = remotes_of(onto), earlier = remotes_of(before);
    struct git_config delivered = {0}, merged;
    FOR_EACH(setting, *before)
        if (!dangles(&hosts, setting) || has(&hosts, setting))
            *ARENA_PUSH(&arena, delivered.items, delivered.count) = *setting;

    AUTO_BUF struct buf text = {0};
    git_config_merge(&delivered, after, onto, judge, &text);
    if (!git_config_parse(&arena, buf_str(&text), &merged)) {
        buf_add(out, onto->text);
        return;
    }

    CLEANUP(remotes_free) struct remotes result = remotes_of(&merged);
    CLEANUP(map_free) struct map strays = {0};
    FOR_EACH(setting, merged) {
        if (!dangles(&result, setting) || (has(&hosts, setting) && dangles(&hosts, setting)))
            continue;
        map_put(&strays, setting->key, setting);
        if (!has(&earlier, setting)) /* else `git remote rename` may be half way */
            judge->refused(judge->context, setting->key);
    }
    git_config_merge(&merged, &(struct git_config){0}, &merged,
                     &(struct git_config_judge){is_listed, keep_quietly, &strays}, out);
}
