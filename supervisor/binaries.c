#include "supervisor/binaries.h"

#include "base/map.h"

void binaries_ask(struct channel *warden, const struct policy *policy, uint64_t ticket)
{
    AUTO_ARENA struct arena arena = {0};
    struct texts listed = policy_literal_binaries(policy, &arena);
    const char **paths = arena_alloc(&arena, listed.count + 1, sizeof(const char *));
    for (size_t i = 0; i < listed.count; i++)
        paths[i] = listed.items[i].ptr;
    channel_send(warden, MSG_SETUP_RESOLVE, msg_resolve_layout,
                 &(struct msg_resolve){paths, ticket});
}

/* `matched` holds the files that some entry does match. NULL if there is nothing to say. */
static const char *warning_for(struct arena *arena, const char *listed,
                               const struct resolved_path *found, const struct map *matched)
{
    if (!found->target[0])
        return arena_printf(arena, "binary %s does not exist in the sandbox", listed);
    if (found->interpreter[0] && !map_get(matched, str_from(found->interpreter)))
        return arena_printf(arena,
                            "binary %s is a script, and a script counts as its interpreter; list "
                            "%s, which lets every script that it runs use the rule",
                            listed, found->interpreter);
    if (!found->interpreter[0] && found->writable_link[0])
        return arena_printf(arena,
                            "binary %s is not followed, because the sandbox can change the link "
                            "%s; list the real path, %s",
                            listed, found->writable_link, found->target);
    return NULL;
}

bool binaries_answer(const struct policy *policy, const struct msg_resolved *answer,
                     struct arena *arena, struct binaries *out)
{
    struct texts listed = policy_literal_binaries(policy, arena);
    if (answer->count != listed.count)
        return false;

    CLEANUP(map_free) struct map matched = {0};
    struct gates_alias *aliases = NULL;
    size_t alias_count = 0;
    for (size_t i = 0; i < listed.count; i++) {
        struct str target = str_from(answer->paths[i].target);
        if (!target.len || answer->paths[i].writable_link[0])
            continue;
        map_put(&matched, target, &answer->paths[i]);
        if (!str_eq(target, listed.items[i]))
            *ARENA_PUSH(arena, aliases, alias_count) =
                (struct gates_alias){listed.items[i], arena_str(arena, target)};
    }

    *out = (struct binaries){.aliases = aliases, .alias_count = alias_count};
    for (size_t i = 0; i < listed.count; i++) {
        const char *text = warning_for(arena, listed.items[i].ptr, &answer->paths[i], &matched);
        if (text)
            *ARENA_PUSH(arena, out->warnings, out->warning_count) =
                (struct binary_warning){listed.items[i], text, !answer->paths[i].target[0],
                                        answer->paths[i].interpreter[0] != 0};
    }
    return true;
}

const char *binaries_none_can_call(const struct binaries *binaries, const struct policy_rule *rule)
{
    const char *text = NULL;
    FOR_EACH(binary, rule->binaries) {
        size_t i = 0;
        while (i < binaries->warning_count &&
               !str_eq(binaries->warnings[i].listed, binary->path.text))
            i++;
        if (i == binaries->warning_count)
            return NULL;
        text = binaries->warnings[i].text;
    }
    return text;
}
