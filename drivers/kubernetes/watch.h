/* Follows one object, or those with some labels: it lists them, then watches from that version. A
 * broken watch is resumed where it was, for as long as it takes, and if the server has forgotten
 * that version it lists again. */
#pragma once

#include "drivers/kubernetes/api.h"

struct kube_watch;

/* Arguments last only for the call. Any of these may stop the watch. */
struct kube_watch_handler {
    /* An object as it is now, perhaps unchanged; with `gone`, as it last was. One that went while
     * nobody was watching has only metadata.name. So has a named one that is not there at first. */
    void (*changed)(void *owner, yyjson_val *object, bool gone);
    /* The watch is broken. Unless `final`, it is being resumed; else it only awaits its stop. */
    void (*failed)(void *owner, const char *error, bool final);
};

/* Give a name or a label selector, and NULL for the other. Nothing is called from inside this. */
struct kube_watch *kube_watch_start(struct kube_api *api, enum kube_kind kind, const char *name,
                                    const char *selector, const struct kube_watch_handler *handler,
                                    void *owner);
/* NULL is ignored. */
void kube_watch_stop(struct kube_watch *watch);
