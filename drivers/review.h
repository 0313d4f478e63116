/* The folder of a run whose changes wait for review (docs/review.md). Planning fills it, the keeper
 * mounts its layers, and cli/review reads it.
 *
 *     terms        what the run began with: fields that each start with a tag and end with a NUL
 *     N/upper      the changes to the Nth layer's folder, in the kernel's overlay format
 *
 * The keeper has a shared lock on the folder for as long as anything can write to a layer. */
#pragma once

#define REVIEW_TERMS "terms"

enum review_tag {
    REVIEW_SINCE = 'T',   /* in ns; any later change on the host has a later ctime */
    REVIEW_WORKDIR = 'W', /* this and the next two are real paths */
    REVIEW_LAYER = 'L',
    REVIEW_GUARDED = 'G', /* protected or hidden, in the layer named last */
    REVIEW_ANCHOR = 'A',  /* what the next entry starts from */
    REVIEW_DENIED = 'D',  /* an entry of deny_write */
};
