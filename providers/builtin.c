#include "providers/builtin.h"

#include "base/embed.h"

/* clang-format off */
#define PART(name) EMBED_FILE("providers/builtin/parts/" name ".lua")

/* A profile is one script, so the parts that it shares with others go in front of it. */
#define EACH_PROFILE(DO) \
    DO(anthropic, "anthropic", PART("anthropic")) \
    DO(aws, "aws", "") \
    DO(claude_code, "claude-code", PART("anthropic") PART("claude-code")) \
    DO(claude_code_login, "claude-code-login", PART("anthropic") PART("claude-code")) \
    DO(codex, "codex", PART("openai") PART("codex")) \
    DO(codex_login, "codex-login", PART("codex")) \
    DO(copilot, "copilot", PART("copilot")) \
    DO(copilot_login, "copilot-login", PART("copilot")) \
    DO(gemini, "gemini", "") \
    DO(gemini_login, "gemini-login", "") \
    DO(github, "github", "") \
    DO(gitlab, "gitlab", "") \
    DO(huggingface, "huggingface", "") \
    DO(nvidia, "nvidia", "") \
    DO(ollama, "ollama", "") \
    DO(openai, "openai", PART("openai")) \
    DO(openrouter, "openrouter", "") \
    DO(pypi, "pypi", "")

#define EMBED_PROFILE(name, id, parts) \
    EMBED_ALL(source_of_##name, parts EMBED_FILE("providers/builtin/" id ".lua"))
#define LIST_PROFILE(name, id, parts) {id, id ".lua", source_of_##name},

EACH_PROFILE(EMBED_PROFILE)
EMBED(scaffold_source, "providers/scaffold.lua")

const struct builtin_profile builtin_profiles[] = {EACH_PROFILE(LIST_PROFILE) {0}};
/* clang-format on */

const struct builtin_profile *builtin_find(const char *id)
{
    for (const struct builtin_profile *each = builtin_profiles; each->id; each++)
        if (strcmp(each->id, id) == 0)
            return each;
    return NULL;
}

static void add_as_variable(struct buf *out, const char *id)
{
    if (ascii_is_digit(*id))
        buf_add_char(out, '_');
    for (; *id; id++)
        buf_add_char(out, (char)(*id == '-' ? '_' : ascii_upper(*id)));
}

void builtin_scaffold(struct buf *out, const char *id)
{
    for (struct str rest = str_from(scaffold_source), plain; str_next(&rest, '$', &plain);) {
        buf_add(out, plain);
        if (str_consume(&rest, STR("id")))
            buf_add(out, str_from(id));
        else if (str_consume(&rest, STR("ID")))
            add_as_variable(out, id);
    }
}
