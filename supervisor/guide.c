#include "supervisor/guide.h"

#include "base/embed.h"
#include "proxy/advisor.h"

EMBED(guide_text, "supervisor/guide/policy_advisor.md")
EMBED(guide_skill, "supervisor/guide/skill.md")
EMBED(guide_pointer, "supervisor/guide/pointer.md")

const struct spec_late_file *guide_files(struct arena *arena)
{
    const struct spec_late_file files[] = {
        {.file = {ADVISOR_GUIDE, str_from(guide_text)}},
        {.file = {"/etc/openshell/skills/policy-advisor/SKILL.md", str_from(guide_skill)}},
        {.file = {"/etc/openshell/AGENTS.md", str_from(guide_pointer)}, .link = "/AGENTS.md"},
        {.file.path = NULL},
    };
    return memcpy(arena_alloc(arena, 1, sizeof files), files, sizeof files);
}
