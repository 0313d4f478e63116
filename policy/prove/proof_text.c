/* A proof in words and as JSON. */
#include "base/times.h"
#include "policy/prove/prove.h"

const char *proof_result_name(enum proof_result result)
{
    static const char *const names[] = {
        [PROOF_INCONCLUSIVE] = "inconclusive",
        [PROOF_WITHIN] = "within_boundary",
        [PROOF_EXCEEDS] = "exceeds_boundary",
        [PROOF_UNSUPPORTED] = "unsupported",
    };
    return names[result];
}

void proof_json(const struct proof *proof, struct json out)
{
    static const char *const domains[] = {"filesystem", "process", "landlock", "network"};
    json_add_text(out, "domain", domains[proof->domain]);
    if (proof->domain == DOMAIN_NETWORK) {
        witness_json(&proof->witness, out);
        if (proof->since)
            json_add_text(out, "since", timestamp_of(proof->since).text);
    } else if (proof->domain == DOMAIN_FILESYSTEM) {
        json_add_text(out, "access", proof->path.writable ? "write" : "read");
        json_add_str(out, "path", proof->path.path);
    } else {
        if (proof->field)
            json_add_text(out, "field", proof->field);
        json_add_text(out, "boundary", proof->boundary);
        json_add_text(out, "candidate", proof->candidate);
    }
}

static void add_value(struct buf *out, struct json value)
{
    if (yyjson_mut_is_str(value.value))
        buf_add(out, str_from(yyjson_mut_get_str(value.value)));
    else if (yyjson_mut_is_null(value.value))
        buf_add_char(out, '-');
    else
        json_write(out, value);
}

void proof_describe(const struct proof *proof, struct buf *out)
{
    if (proof->result != PROOF_EXCEEDS) {
        buf_add(out, str_from(proof->reason));
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    struct json members = json_object(&arena);
    proof_json(proof, members);
    yyjson_mut_obj_iter each = yyjson_mut_obj_iter_with(members.value);
    for (yyjson_mut_val *key; (key = yyjson_mut_obj_iter_next(&each));) {
        struct str name = str_from(yyjson_mut_get_str(key));
        if (str_eq(name, STR("port")))
            continue;
        if (!str_eq(name, STR("domain")))
            buf_add_char(out, ' ');
        if (proof->domain != DOMAIN_FILESYSTEM && str_choice("domain|field", name) < 0)
            buf_printf(out, "%s=", name.ptr);
        if (str_eq(name, STR("host")))
            witness_authority(&proof->witness, out);
        else
            add_value(out, (struct json){members.doc, yyjson_mut_obj_iter_get_val(key)});
    }
}
