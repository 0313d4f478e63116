#include "gateway/attachments.h"
#include "gateway/backup.h"
#include "gateway/changes.h"
#include "gateway/clusters.h"
#include "gateway/hooks.h"
#include "gateway/logs.h"
#include "gateway/profiles.h"
#include "gateway/queue.h"
#include "gateway/recent.h"
#include "gateway/refresh.h"
#include "gateway/revisions.h"
#include "gateway/sandboxes.h"
#include "gateway/settings.h"
#include "gateway/status.h"

const struct feature *const gateway_features[] = {
    &feature_recent,
    &feature_status,
    &feature_changes,
    &feature_settings,
    &feature_profiles,
    &feature_logs,
    &feature_revisions,
    &feature_queue,
    &feature_hooks,
    &feature_clusters,
    &feature_sandboxes, /* starting it can call those above */
    &feature_providers,
    &feature_attachments,
    &feature_refresh,
    &feature_backup,
    NULL,
};
