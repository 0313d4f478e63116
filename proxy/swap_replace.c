/* Finds the placeholders in a request, and replaces those that stand where their profile says. */
#include "proxy/swap_parts.h"

#include "base/encode.h"
#include "base/text.h"

struct site {
    enum { IN_FIELD, IN_BASIC, IN_QUERY, IN_PATH, IN_MESSAGE } kind;
    struct str name; /* of the field or parameter */
    enum key_spelling spelling;
    struct str text;
};

static bool refuse_misplaced(struct swap *swap)
{
    return swap_refuse(swap, REFUSAL_KEY_MISMATCH,
                       "the request has a placeholder where its profile does not put the key; "
                       "send it as the profile's auth_style says");
}

/* Sent as text, such a key could be stored on the server and read back in disguise. */
static bool only_signs(const struct swap *swap, const struct keyring_key *key)
{
    const struct keyring *keyring = swap->route->proxy->keyring;
    return str_eq(key->variable, STR("AWS_SECRET_ACCESS_KEY")) ||
           (key->auth_style == AUTH_UNSTATED &&
            (swap->aws || keyring->providers.items[key->provider].script.len));
}

/* The whole value, or one word and the placeholder. */
static bool stands_alone(struct str before, struct str after)
{
    size_t word = http_token_length(before);
    return !after.len && !str_trim(str_skip(before, word)).len && (!word || word < before.len);
}

static bool is_among(struct str name, struct str names)
{
    for (struct str each; str_next(&names, '|', &each);)
        if (str_eq_nocase(name, each))
            return true;
    return false;
}

static bool belongs(const struct keyring_key *key, const struct site *site, struct str before,
                    struct str after)
{
    if (keyring_is_mask(key))
        return true;
    switch (site->kind) {
    case IN_FIELD:
        if (key->auth_style == AUTH_BEARER || key->auth_style == AUTH_HEADER)
            return is_among(site->name, key->place) && stands_alone(before, after);
        return key->auth_style == AUTH_UNSTATED && !str_eq_nocase(site->name, STR("cookie")) &&
               stands_alone(before, after);
    case IN_QUERY:
        return key->auth_style == AUTH_QUERY && str_eq(site->name, key->place);
    case IN_PATH:
        return key->auth_style == AUTH_PATH &&
               str_eq(before, str_head(key->place, str_find(key->place, '{')));
    case IN_BASIC:
    case IN_MESSAGE:
        break;
    }
    return true;
}

static bool can_be_written(struct str value, const struct site *site)
{
    if (!http_is_text(value) || (site->spelling == SPELL_JSON && !utf8_valid(value)))
        return false;
    for (size_t i = 0; site->kind == IN_PATH && i < value.len; i++)
        if (str_has(STR("/\\?#"), value.ptr[i]))
            return false;
    return site->kind != IN_PATH || !(str_eq(value, STR(".")) || str_eq(value, STR("..")));
}

/* Does the placeholder go to the server as it is? */
static bool stays(const struct swap *swap, const struct keyring_key *key, const struct site *site)
{
    if (!key || !keyring_is_mask(key))
        return site->kind == IN_MESSAGE && swap->only_masks;
    return site->kind == IN_PATH || site->kind == IN_QUERY || !swap_unmasks(swap, key) ||
           only_signs(swap, key);
}

static bool replace(struct swap *swap, const struct site *site, struct buf *out)
{
    struct str rest = site->text, start = rest;
    for (struct placeholder_found found;
         placeholder_next(swap->route->proxy->keyring, &rest, &found); start = rest) {
        if (stays(swap, found.key, site)) {
            buf_add(out, str_head(start, start.len - rest.len));
            continue;
        }
        if (!found.key && site->kind == IN_MESSAGE)
            return swap_refuse(swap, REFUSAL_KEY_IN_BODY,
                               "the body has a placeholder of no attached provider; remove it");
        if (!swap_use(swap, found.key) || !found.key)
            return false;
        /* The script may yet replace this part of the head; if not, it is refused then. */
        if (only_signs(swap, found.key) && swap->script && site->kind <= IN_QUERY) {
            buf_add(out, str_head(start, start.len - rest.len));
            continue;
        }
        struct str before = str_head(site->text, site->text.len - start.len + found.before.len);
        if (only_signs(swap, found.key) || !belongs(found.key, site, before, rest))
            return refuse_misplaced(swap);
        if (!can_be_written(found.key->value, site))
            return swap_refuse(swap, REFUSAL_KEY_UNAVAILABLE,
                               "the credential has a character that cannot be sent there; store "
                               "it again with 'ultari provider update'");
        buf_add(out, found.before);
        key_spell(out, found.key->value, site->spelling);
        if (out->len > 2 * (size_t)SWAP_BODY_MAX)
            return swap_refuse(swap, REFUSAL_BODY_TOO_LARGE,
                               "the request has too many placeholders; send fewer");
    }
    buf_add(out, rest);
    return true;
}

bool swap_message(struct swap *swap, struct str text, enum key_spelling spelling, struct buf *out)
{
    return replace(swap, &(struct site){IN_MESSAGE, .spelling = spelling, .text = text}, out);
}

static struct str take_text(struct swap *swap)
{
    struct str text = arena_str(&swap->arena, buf_str(&swap->text));
    buf_clear(&swap->text);
    return text;
}

/* The base64 of a Basic field that has a placeholder, which is decoded into `out`; else empty. */
static struct str read_basic(const struct http_field *field, struct buf *out)
{
    if (!str_eq_nocase(str_head(field->value, strlen("basic ")), STR("basic ")))
        return STR("");
    struct str encoded = str_trim(str_skip(field->value, strlen("basic ")));
    return base64_decode(out, encoded) && placeholder_is_in(buf_str(out)) ? encoded : STR("");
}

static bool replace_in_basic(struct swap *swap, struct http_field *field, struct str encoded,
                             struct str decoded)
{
    if (!str_eq_nocase(field->name, STR("authorization")))
        return refuse_misplaced(swap);
    if (!replace(swap, &(struct site){IN_BASIC, .text = decoded}, &swap->text))
        return false;
    /* Given as the user's name, a placeholder is split at a colon of its own. */
    if (!str_has(buf_str(&swap->text), ':'))
        buf_add_char(&swap->text, ':');
    struct str swapped = take_text(swap);
    buf_add(&swap->text, STR("Basic "));
    base64_encode(&swap->text, swapped);
    field->value = take_text(swap);
    needles_add(&swap->scrub.needles, str_skip(field->value, strlen("Basic ")), encoded);
    return true;
}

static bool replace_in_field(struct swap *swap, struct http_field *field)
{
    if (placeholder_is_in(field->name))
        return refuse_misplaced(swap);
    AUTO_BUF struct buf decoded = {0};
    struct str encoded = read_basic(field, &decoded);
    if (encoded.len)
        return replace_in_basic(swap, field, encoded, buf_str(&decoded));
    if (!placeholder_is_in(field->value))
        return true;
    if (!replace(swap, &(struct site){IN_FIELD, field->name, .text = field->value}, &swap->text))
        return false;
    field->value = take_text(swap);
    return true;
}

static bool replace_in_target(struct swap *swap, struct http_head *head)
{
    struct buf *out = &swap->text;
    struct str path = str_head(head->target, str_find(head->target, '?'));
    if (!replace(swap, &(struct site){IN_PATH, .spelling = SPELL_PATH, .text = path}, out))
        return false;
    /* Each part starts with its '?' or '&'. */
    for (struct str rest = str_skip(head->target, path.len), part; rest.len;
         rest = str_skip(rest, part.len)) {
        part = str_head(rest, 1 + str_find(str_skip(rest, 1), '&'));
        struct site site = {IN_QUERY, .spelling = SPELL_QUERY};
        str_cut(str_skip(part, 1), '=', &site.name, &site.text);
        if (placeholder_is_in(site.name))
            return refuse_misplaced(swap);
        buf_add(out, str_head(part, part.len - site.text.len));
        if (!replace(swap, &site, out))
            return false;
    }
    head->target = take_text(swap);
    return true;
}

bool swap_replace_in_head(struct swap *swap, struct http_head *head)
{
    if (placeholder_is_in(head->method) || placeholder_is_in(head->upgrade))
        return refuse_misplaced(swap);
    for (size_t i = 0; i < head->fields.count; i++)
        if (!replace_in_field(swap, &head->fields.items[i]))
            return false;
    return !placeholder_is_in(head->target) || replace_in_target(swap, head);
}

bool swap_check_head(struct swap *swap, const struct http_head *head)
{
    for (size_t i = 0; i < head->fields.count; i++) {
        AUTO_BUF struct buf decoded = {.secret = true};
        const struct http_field *field = &head->fields.items[i];
        if (placeholder_is_in(field->value) || read_basic(field, &decoded).len)
            return refuse_misplaced(swap);
    }
    return !placeholder_is_in(head->target) || refuse_misplaced(swap);
}

void swap_redact(const struct keyring *keyring, struct str target, struct buf *out)
{
    for (struct placeholder_found found; placeholder_next(keyring, &target, &found);) {
        buf_add(out, found.before);
        buf_add(out, STR(PLACEHOLDER_SHOWN));
    }
    buf_add(out, target);
}
