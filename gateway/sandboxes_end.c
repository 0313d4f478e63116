#include "gateway/sandboxes_end.h"

#include "base/file.h"
#include "gateway/sandboxes_folder.h"

#define LOST "its supervisor was killed, or the machine restarted"
#define ABANDONED "the command that was starting it went away"

static struct sandbox_status status_of(const struct sandbox_outcome *outcome)
{
    switch (outcome->kind) {
    case OUTCOME_EXITED:
        return (struct sandbox_status){.phase = outcome->code ? PHASE_ERROR : PHASE_COMPLETED,
                                       .reason = outcome->code ? "MainProcessFailed"
                                                               : "MainProcessCompleted",
                                       .message = outcome->message,
                                       .exited = true,
                                       .exit_code = outcome->code};
    case OUTCOME_STOPPED:
        return (struct sandbox_status){.phase = PHASE_STOPPED};
    default:
        return (struct sandbox_status){
            .phase = PHASE_ERROR,
            .reason = outcome->kind == OUTCOME_UNSTARTED ? "StartFailed" : "RuntimeFailed",
            .message = outcome->message};
    }
}

static bool prune_runs(struct gateway *gateway, struct err *err)
{
    for (;;) {
        AUTO_ARENA struct arena arena = {0};
        struct sandbox_record stale;
        if (!sandbox_stale_run(gateway->db, &arena, &stale, err))
            return false;
        if (!stale.id)
            return true;
        if (!sandbox_erase(gateway, &stale, NULL, err))
            return false;
    }
}

bool sandbox_end(struct gateway *gateway, struct arena *arena, struct sandbox_record *record,
                 struct sandbox_end *end, struct err *err)
{
    enum sandbox_phase was = record->status.phase;
    struct sandbox_status status = {.phase = PHASE_ERROR, .reason = "SupervisorLost"};
    status.message = end->failure ? end->failure : was == PHASE_PROVISIONING ? ABANDONED : LOST;
    struct sandbox_outcome outcome;
    AUTO_CLOSE int folder = folder_open(record->name);
    bool told = folder >= 0 && outcome_read(folder, record->token, arena, &outcome);
    if (told)
        status = status_of(&outcome);
    /* The driver's last word on the same failure, such as "Evicted", says more. */
    if (!status.exited && status.message && record->status.message &&
        strcmp(status.message, record->status.message) == 0)
        status.reason = record->status.reason;
    if (was == PHASE_STOPPING || was == PHASE_DELETING)
        status = (struct sandbox_status){.phase = PHASE_STOPPED};
    status.restarts = record->status.restarts;
    end->failure = status.phase == PHASE_STOPPED ? "the sandbox was stopped" : status.message;

    /* Where no command ran, the files are only an image's layer. A run's log is kept even then. */
    bool never_ran = told && outcome.kind == OUTCOME_UNSTARTED;
    bool never_made = was == PHASE_PROVISIONING && status.message && !record->spec.transient &&
                      (never_ran || !folder_has_files(record->name));
    if (was == PHASE_DELETING || never_made)
        return sandbox_erase(gateway, record, end->deleter, err);
    if (record->spec.no_keep && status.exited) {
        bool erased = sandbox_erase(gateway, record, NULL, err);
        record->status = status;
        return erased;
    }
    return sandbox_set_status(gateway, record, status, err) &&
           (!record->spec.transient || prune_runs(gateway, err));
}
