#include "proxy/inspect/git_push.h"

#include "base/text.h"

enum { LENGTH_DIGITS = 4, PACKET_MAX = 65520, REF_MAX = 4096, BAND_PIECE = 995 };

struct reader {
    struct arena *arena;
    struct contents *out;
    struct git_reply *reply;
    struct err *err;
    /* A signed push has its updates inside the certificate. */
    enum { IN_LIST, IN_HEADER, IN_UPDATES, IN_SIGNATURE } place;
};

static bool is_object_name(struct str word)
{
    for (size_t i = 0; i < word.len; i++)
        if (ascii_hex_value(word.ptr[i]) < 0)
            return false;
    return word.len == 40 || word.len == 64;
}

static bool is_zero(struct str name)
{
    while (str_consume(&name, STR("0")))
        continue;
    return name.len == 0;
}

/* By git-check-ref-format(1), so that no server tidies it into another name. */
static bool is_ref(struct str ref)
{
    if (!str_starts(ref, STR("refs/")) || ref.len > REF_MAX || !utf8_valid(ref) ||
        !http_is_text(ref) || str_ends(ref, STR("/")) || str_ends(ref, STR(".")) ||
        str_contains(ref, STR("..")) || str_contains(ref, STR("@{")))
        return false;
    for (size_t i = 0; i < ref.len; i++)
        if (str_has(STR(" \t~^:?*[\\"), ref.ptr[i]))
            return false;
    for (struct str part; str_next(&ref, '/', &part);)
        if (!part.len || part.ptr[0] == '.' || str_ends(part, STR(".lock")))
            return false;
    return true;
}

static bool read_update(struct reader *r, struct str line)
{
    struct str old, new, ref;
    str_cut(line, ' ', &old, &line);
    str_cut(line, ' ', &new, &ref);
    if (!is_object_name(old) || !is_object_name(new) || old.len != new.len || !is_ref(ref))
        return fail(r->err, "a line of the push is not two object names and a valid ref");
    struct request_content *update = contents_add(r->arena, r->out, CONTENT_OTHER);
    update->ref = arena_str(r->arena, ref);
    update->deletes_ref = is_zero(new);
    return true;
}

/* git joins the packets and splits them into lines again, so each must be exactly one line. It
 * takes all before the last signature for updates, so there must be only one. */
static bool read_certificate_line(struct reader *r, struct str packet)
{
    if (str_find(packet, '\n') + 1 != packet.len || str_has(packet, '\0'))
        return fail(r->err, "a packet of the push certificate is not one line");
    struct str line = str_head(packet, packet.len - 1);
    bool begins = str_starts(line, STR("-----BEGIN "));
    if (str_eq(line, STR("push-cert-end")))
        r->place = IN_LIST;
    else if (r->place == IN_HEADER && !line.len)
        r->place = IN_UPDATES;
    else if (r->place == IN_UPDATES && begins)
        r->place = IN_SIGNATURE;
    else if (r->place == IN_UPDATES)
        return read_update(r, line);
    else if (begins || (str_has(line, ' ') && is_object_name(str_head(line, str_find(line, ' ')))))
        return fail(r->err, "the push certificate has an update or a signature out of place");
    return true;
}

static void read_capabilities(struct git_reply *reply, struct str list)
{
    for (struct str word; str_next(&list, ' ', &word);) {
        reply->has_report |= str_choice("report-status|report-status-v2", word) >= 0;
        reply->has_bands |= str_eq(word, STR("side-band-64k"));
    }
}

static bool read_packet(struct reader *r, struct str packet)
{
    if (r->place != IN_LIST)
        return read_certificate_line(r, packet);
    struct str line, capabilities;
    str_cut(str_head(packet, packet.len - str_ends(packet, STR("\n"))), '\0', &line, &capabilities);
    read_capabilities(r->reply, capabilities);
    if (str_consume(&line, STR("shallow ")))
        return is_object_name(line) || fail(r->err, "a 'shallow' line of the push is malformed");
    if (!str_eq(line, STR("push-cert")))
        return read_update(r, line);
    r->place = IN_HEADER;
    return true;
}

static enum git_status invalid(struct err *err, const char *cause)
{
    err_set(err, "%s; push with git itself", cause);
    return GIT_INVALID;
}

enum git_status git_read_updates(struct arena *arena, struct str start, struct contents *out,
                                 struct git_reply *reply, struct err *err)
{
    struct reader reader = {arena, out, reply, err, IN_LIST};
    for (bool certified = false; start.len >= LENGTH_DIGITS;) {
        int length = 0;
        for (size_t i = 0; i < LENGTH_DIGITS && length >= 0; i++)
            length = ascii_hex_value(start.ptr[i]) < 0
                         ? -1
                         : length * 16 + ascii_hex_value(start.ptr[i]);
        if (length == 0 && reader.place == IN_LIST)
            return GIT_READ;
        if (length <= LENGTH_DIGITS || length > PACKET_MAX)
            return invalid(err, "the push is not in git's packet format");
        if (certified && reader.place == IN_LIST)
            return invalid(err, "more follows the push certificate");
        if (start.len < (size_t)length)
            break;
        if (!read_packet(&reader, str_skip(str_head(start, (size_t)length), LENGTH_DIGITS)))
            return invalid(err, err->text);
        certified |= reader.place != IN_LIST;
        start = str_skip(start, (size_t)length);
    }
    return GIT_PARTIAL;
}

static void add_packet(struct buf *out, const char *prefix, struct str text)
{
    buf_printf(out, "%04zx%s", LENGTH_DIGITS + strlen(prefix) + text.len, prefix);
    buf_add(out, text);
}

void git_reject_ref(struct buf *lines, struct str ref, const char *reason)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%.*s %s\n", STR_ARG(ref), reason);
    add_packet(lines, "ng ", buf_str(&text));
}

void git_finish_report(const struct git_reply *reply, struct str lines, struct buf *out)
{
    AUTO_BUF struct buf report = {0};
    add_packet(&report, "", STR("unpack ok\n"));
    buf_add(&report, lines);
    if (reply->has_bands) {
        buf_add(&report, STR("0000"));
        for (struct str rest = buf_str(&report); rest.len; rest = str_skip(rest, BAND_PIECE))
            add_packet(out, "\1", str_head(rest, BAND_PIECE));
    } else {
        buf_add(out, buf_str(&report));
    }
    buf_add(out, STR("0000"));
}
