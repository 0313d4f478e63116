/* The files that attached providers give the workload, in SETUP_FILES_FOLDER. None is secret. */
#pragma once

#include "base/msg_setup.h"

/* Handles a MSG_SETUP_FILES. False if it is malformed. */
MUST_USE bool provided_replace(struct wire *w);
