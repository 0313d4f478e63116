/* The `credentials` section: what the workload sees instead, and the keyring that undoes it. The
 * secrets go from this process to the supervisor, and never to the gateway or a disk. */
#include "cli/srt/disguise.h"
#include "cli/srt/setup.h"

#include "base/file.h"
#include "base/text.h"

#include <sys/stat.h>

enum { FILE_BYTES_MAX = 1 << 20 };

static const struct srt_aws_pair usual_pair = {.variables = {STR_INIT("AWS_ACCESS_KEY_ID"),
                                                             STR_INIT("AWS_SECRET_ACCESS_KEY"),
                                                             STR_INIT("AWS_SESSION_TOKEN")}};

struct masker {
    struct srt_setup *setup;
    struct keyring keyring;
    struct spec_file *files;
    struct err *err;
};

static struct disguise disguise_for(struct masker *m, const struct srt_credential *entry)
{
    const struct srt_settings *settings = &m->setup->settings;
    struct srt_sites hosts = entry->hosts.count ? entry->hosts : settings->network.allowed;
    struct keyring_binding *bindings =
        arena_alloc(&m->keyring.arena, hosts.count, sizeof *bindings);
    for (size_t i = 0; i < hosts.count; i++)
        bindings[i] = (struct keyring_binding){
            .host.text = srt_endpoint_host(&m->keyring.arena, &hosts.items[i]),
            .port = (uint16_t)hosts.items[i].port};
    return (struct disguise){
        &m->keyring,
        entry,
        {.auth_style = settings->credentials.plaintext ? AUTH_MASK_EVEN_PLAIN : AUTH_MASK,
         .bindings = {bindings, hosts.count}},
    };
}

static bool join_pair(struct disguise *how, const struct srt_aws_pair *pair, size_t provider)
{
    for (size_t part = 0; part < SRT_AWS_PARTS; part++)
        if (str_eq(pair->variables[part], how->entry->name)) {
            how->model.provider = (uint32_t)provider;
            how->model.variable = usual_pair.variables[part];
            return true;
        }
    return false;
}

/* The signer takes a provider's keys by AWS's names. The first provider has the usual pair, and
 * each listed pair is another. */
static void find_pair(const struct srt_credentials *all, struct disguise *how)
{
    if (!srt_masks_whole(how->entry))
        return;
    for (size_t i = 0; i < all->aws_pairs.count; i++)
        if (join_pair(how, &all->aws_pairs.items[i], i + 1))
            return;
    join_pair(how, &usual_pair, 0);
}

/* *hide says what becomes of a value that could not be masked. */
static bool settle_unmatched(const struct srt_credential *entry, bool *hide, struct err *err)
{
    const char *name = entry->name.ptr;
    *hide = entry->unmatched != SRT_UNMATCHED_WARN;
    if (entry->unmatched == SRT_UNMATCHED_ERROR)
        return fail(err, "found nothing to mask in %s; correct its 'extract' or 'decode'", name);
    if (entry->unmatched != SRT_UNMATCHED_DENY)
        report(
            "warning: found nothing to mask in %s, so it is %s; correct its 'extract' or 'decode'",
            name, *hide ? "hidden" : "left in plain view");
    return true;
}

static bool mask_variable(struct masker *m, const struct srt_credential *entry)
{
    struct srt_setup *setup = m->setup;
    const char *value = getenv(entry->name.ptr), *masked = NULL;
    bool hide = true;
    if (value && entry->mode == SRT_MASK) {
        struct disguise how = disguise_for(m, entry);
        find_pair(&setup->settings.credentials, &how);
        if (!disguise_text(&how, str_from(value), false, &masked, m->err))
            return fail_prefix(m->err, "cannot mask %s", entry->name.ptr);
        if (!masked && !settle_unmatched(entry, &hide, m->err))
            return false;
    }
    if (hide)
        names_add(setup->arena, &setup->replaced,
                  masked ? str_from(arena_printf(setup->arena, "%s=%s", entry->name.ptr, masked))
                         : entry->name);
    return true;
}

/* False, with no error, unless it is a small text file. */
static bool read_text(const char *path, struct buf *out)
{
    struct stat st;
    struct err ignored;
    if (stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
        file_read(path, FILE_BYTES_MAX, out, &ignored) && utf8_valid(buf_str(out)) &&
        !str_has(buf_str(out), '\0'))
        return true;
    if (lstat(path, &st) == 0)
        report("warning: %s is hidden, since only a text file of up to %d MiB can be masked", path,
               FILE_BYTES_MAX >> 20);
    return false;
}

static bool mask_file(struct masker *m, const struct srt_credential *entry)
{
    struct srt_setup *setup = m->setup;
    const char *path = srt_absolute(setup, entry->name), *masked = NULL;
    AUTO_BUF struct buf text = {.secret = true};
    bool hide = true;
    if (!srt_denies_reading(setup, path) && read_text(path, &text)) {
        struct disguise how = disguise_for(m, entry);
        if (!disguise_text(&how, str_from(buf_cstr(&text)), true, &masked, m->err))
            return fail_prefix(m->err, "cannot mask %s", entry->name.ptr);
        if (!masked && !settle_unmatched(entry, &hide, m->err))
            return false;
    }
    if (masked)
        *ARENA_PUSH(setup->arena, m->files, setup->extras.file_count) =
            (struct spec_file){path, arena_str(setup->arena, str_from(masked))};
    else if (hide)
        names_add(setup->arena, &setup->hidden, str_from(path));
    setup->extras.files = m->files;
    return true;
}

static bool mask_all(struct masker *m)
{
    const struct srt_credentials *all = &m->setup->settings.credentials;
    FOR_EACH(entry, all->variables)
        if (!mask_variable(m, entry))
            return false;
    FOR_EACH(entry, all->files)
        if (entry->mode == SRT_MASK && !mask_file(m, entry))
            return false;
    if (!m->keyring.keys.count)
        return true;
    AUTO_BUF struct buf encoded = {.secret = true};
    m->keyring.providers.count = all->aws_pairs.count + 1;
    m->keyring.providers.items =
        arena_alloc(&m->keyring.arena, m->keyring.providers.count, sizeof(struct keyring_provider));
    keyring_layout(&(struct wire){.out = &encoded}, &m->keyring);
    m->setup->extras.keyring = arena_str(m->setup->arena, buf_str(&encoded));
    return true;
}

bool srt_mask(struct srt_setup *setup, struct err *err)
{
    struct masker m = {.setup = setup, .err = err};
    bool done = mask_all(&m);
    arena_wipe(&m.keyring.arena);
    return done;
}
