/* The labels of every object that Ultari makes in a cluster. lease_add_labels writes them. */
#pragma once

#define LABEL_MANAGER "app.kubernetes.io/managed-by"
#define LABEL_MANAGER_VALUE "ultari"
/* The random identity of the state folder. Clean-up sees no object with another. */
#define LABEL_HOME "ultari.home"
/* The sandbox's name, for people; a run's objects have the pod's. */
#define LABEL_SANDBOX "ultari.sandbox"
/* The pod's name, on the pod and on its NetworkPolicy, which selects it by this. */
#define LABEL_POD "ultari.pod"
