#include "cli/launch/driver.h"

#include "base/map.h"
#include "base/text.h"
#include "cli/launch/settings.h"

enum { MOST_HOSTS_SHOWN = 8 };

/* The first engine that answers, for an image that is not Ultari's own; else NULL. */
static const struct driver *engine_for(const char *from, const struct settings *settings)
{
    struct err absent;
    if (!from || image_origin(from) != IMAGE_ELSEWHERE)
        return NULL;
    for (const struct driver *const *driver = drivers; *driver; driver++)
        if ((*driver)->is_engine && (*driver)->probe(settings, &absent))
            return *driver;
    return NULL;
}

static const struct driver *choose(const char *name, const char *from,
                                   const struct settings *settings, struct err *err)
{
    if (!name)
        name = settings->values[SETTING_DEFAULT_DRIVER];
    const struct driver *driver = name ? NULL : engine_for(from, settings);
    if (driver)
        return driver;
    driver = name ? driver_find(name, err) : &driver_bwrap;
    if (!driver || driver->probe(settings, err))
        return driver;
    err_prefix(err, "the %s driver cannot run here", driver->name);
    return NULL;
}

const struct driver *launch_open_driver(struct launch *launch, struct err *err)
{
    const struct sandbox_spec *spec = &launch->spec;
    const struct driver *driver = spec->driver ? driver_find(spec->driver, err) : &driver_bwrap;
    if (!driver || !spec->image || launch->image.id)
        return driver;
    if (!driver->find_image) {
        err_set(err, "the %s driver takes no image; leave --from out", driver->name);
        return NULL;
    }
    bool fetch = !spec->image_id;
    const char *name = fetch ? spec->image : spec->image_id;
    return driver->find_image(launch->api.arena, name, fetch, &launch->image, err) ? driver : NULL;
}

/* A global policy comes before the image's, which may then be anything. */
static bool has_global_policy(struct api *api)
{
    struct err none;
    return api_call(api, "GET", "/v1/policy", API_NO_BODY, &none) &&
           json_get_int(api->reply, "active_version") > 0;
}

/* Nobody chose these hosts but the image's builder. */
static void announce_hosts(const struct policy *policy)
{
    AUTO_BUF struct buf hosts = {0};
    struct map seen = {0};
    FOR_EACH(rule, policy->rules) {
        FOR_EACH(e, rule->endpoints) {
            struct str host = e->host.text.len ? e->host.text : STR("any host");
            if (!map_get(&seen, host) && seen.count < MOST_HOSTS_SHOWN)
                buf_printf(&hosts, "%s%.*s", hosts.len ? ", " : "", STR_ARG(host));
            map_put(&seen, host, &seen);
        }
    }
    if (seen.count > MOST_HOSTS_SHOWN)
        buf_printf(&hosts, " and %zu more", seen.count - MOST_HOSTS_SHOWN);
    if (seen.count)
        report("using the image's policy, which allows %s; --policy takes its place",
               buf_cstr(&hosts));
    map_free(&seen);
}

static bool adopt_image_policy(struct launch *launch, struct err *err)
{
    struct str yaml;
    launch->image.settings = &launch->settings;
    if (!image_policy(launch->api.arena, &launch->image.files, &yaml, err))
        return false;
    if (!yaml.len)
        return true;
    launch->policy_given = true;
    policy_release(launch->policy);
    launch->policy = NULL;
    if (!policy_parse(IMAGE_POLICY_FILE, yaml, &launch->policy, err))
        return false;
    if (!has_global_policy(&launch->api))
        announce_hosts(launch->policy);
    return true;
}

bool launch_choose_driver(struct launch *launch, struct args *args, struct err *err)
{
    const char *name = args_value(args, "driver"), *from = args_value(args, "from");
    if (!name && !from)
        return true;
    if (from && (!from[0] || !utf8_valid(str_from(from))))
        return fail(err, "--from takes the name of an image or a file, as UTF-8 text");
    if (!launch_fetch_settings(&launch->api, &launch->settings, err))
        return false;
    const struct driver *driver = choose(name, from, &launch->settings, err);
    if (!driver)
        return false;
    launch->spec.driver = driver->name;
    /* A file is stored by its whole name, under which the fence protects it. */
    bool is_file = from && image_origin(from) == IMAGE_FILE;
    launch->spec.image = is_file ? launch_absolute(launch->api.arena, from, err) : from;
    if ((is_file && !launch->spec.image) || !launch_open_driver(launch, err))
        return false;
    launch->spec.image_id = launch->image.id;
    struct err why;
    return !from || launch->spec.policy_file || adopt_image_policy(launch, &why) ||
           (launch->policy && has_global_policy(&launch->api)) || fail(err, "%s", why.text);
}
