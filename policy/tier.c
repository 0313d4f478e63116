#include "policy/tier.h"

#include "base/embed.h"
#include "base/file.h"
#include "base/map.h"

EMBED(built_in_tiers, "policy/presets/tiers.yaml")

static const struct schema_type access_type = {CHOICE_OF("", "read", "read-only", "read-write")};
static const struct schema_field member_fields[] = {
    FIELD(tier_member, name, schema_text, FIELD_REQUIRED),
    FIELD(tier_member, access, access_type, 0),
    {0},
};
static const struct schema_type member_type = {OBJECT_OF(tier_member, member_fields),
                                               .bare = &member_fields[0]};
static const struct schema_type member_list_type = {LIST_OF(member_type)};

static const struct schema_field tier_fields[] = {
    FIELD(tier, name, schema_text, FIELD_REQUIRED),
    FIELD(tier, label, schema_text, 0),
    FIELD(tier, description, schema_prose, 0),
    FIELD(tier, presets, member_list_type, 0),
    {0},
};
static const struct schema_type tier_type = {OBJECT_OF(tier, tier_fields)};
static const struct schema_type tier_list_type = {LIST_OF(tier_type)};

static bool check_names(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    (void)node;
    CLEANUP(map_free) struct map seen = {0};
    FOR_EACH(tier, ((const struct tiers *)value)->tiers) {
        if (map_get(&seen, tier->name))
            return schema_fail(reader, tier->at, "tier '%.*s' is listed twice; rename one",
                               STR_ARG(str_head(tier->name, 80)));
        map_put(&seen, tier->name, &seen);
    }
    return true;
}

static const struct schema_field file_fields[] = {
    FIELD(tiers, tiers, tier_list_type, FIELD_REQUIRED),
    {0},
};
static const struct schema_type file_type = {OBJECT_OF(tiers, file_fields), .after = check_names};

bool tiers_load(struct arena *arena, const char *file, struct tiers *out, struct err *err)
{
    AUTO_ARENA struct arena tree = {0};
    AUTO_BUF struct buf text = {0}, warnings = {0};
    struct schema_reader reader = {arena, file ?: "presets/tiers.yaml", &warnings, err};
    struct doc_node root;
    *out = (struct tiers){0};
    if (file && !file_read(file, DOC_BYTES_MAX, &text, err))
        return false;
    return doc_parse(&tree, reader.file, file ? buf_str(&text) : str_from(built_in_tiers), &root,
                     err) &&
           schema_read(&reader, &file_type, &root, out);
}

const struct tier *tiers_find(const struct tiers *tiers, const char *name, struct err *err)
{
    AUTO_BUF struct buf names = {0};
    FOR_EACH(tier, tiers->tiers) {
        if (str_eq(tier->name, str_from(name)))
            return tier;
        buf_printf(&names, "%s%.*s", names.len ? "|" : "", STR_ARG(tier->name));
    }
    err_set(err, "there is no tier '%.80s'; write one of %s", name,
            names.len ? buf_cstr(&names) : "those in another file");
    return NULL;
}
