/* Room on a pod's volume that its workload cannot take. Mounting an overlay needs a little, and
 * only a sandbox that has started can empty its volume or give up its files. */
#pragma once

/* Call it before mounting, with the volume locked. */
void pod_reserve_release(const char *folder);
/* Call it afterwards, before the workload runs. It takes what there is, if that is less. */
void pod_reserve_take(const char *folder);
