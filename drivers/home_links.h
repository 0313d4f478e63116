/* A home that lasts has real links to the files of granted groups, which a run without the grant
 * removes. This lock keeps it from doing so under a run that has one. It lies beside the home, out
 * of the workload's reach. Each call gives a descriptor that holds it, or -1. */
#pragma once

/* For as long as a run with a grant lasts. */
int home_links_keep(const char *home);
/* Fails at once while they are kept. */
int home_links_claim(const char *home);
