#include "supervisor/configuration.h"

#include "supervisor/binaries.h"

struct configuration {
    struct configuration_wiring wiring;
    bool enforced;
    struct msg_configured owed; /* serial is 0 if no answer is */
};

struct configuration *configuration_new(const struct configuration_wiring *wiring)
{
    struct configuration *self = NEW(struct configuration);
    self->wiring = *wiring;
    self->wiring.policy = policy_retain(wiring->policy);
    self->wiring.policy_text.ptr = mem_cstr(wiring->policy_text);
    binaries_ask(wiring->warden, wiring->policy);
    return self;
}

static void answer_if_owed(struct configuration *self)
{
    if (!self->enforced || !self->owed.serial)
        return;
    self->wiring.answer(self->wiring.owner, &self->owed);
    self->owed.serial = 0;
}

void configuration_push(struct configuration *self, const struct msg_configure *pushed)
{
    bool same = str_eq(pushed->policy, self->wiring.policy_text);
    self->owed =
        (struct msg_configured){pushed->serial, pushed->policy_version, pushed->policy_is_global,
                                same ? "" : "the policy has changed; start the sandbox again",
                                same ? pushed->policy_version : 0};
    answer_if_owed(self);
}

bool configuration_resolved(struct configuration *self, struct wire *w)
{
    const struct configuration_wiring *wiring = &self->wiring;
    AUTO_ARENA struct arena scratch = {0};
    struct binaries binaries;
    if (self->enforced || !binaries_answer(wiring->policy, w, &scratch, &binaries))
        return false;
    for (size_t i = 0; i < binaries.warning_count; i++)
        wiring->warn(wiring->owner, binaries.warnings[i].text, binaries.warnings[i].missing);
    wiring->enforce(wiring->owner, binaries.gates);
    gates_release(binaries.gates);
    self->enforced = true;
    answer_if_owed(self);
    return true;
}
