/* The warden: PID 1 in the fence. It builds the inner fence as the supervisor describes it, starts
 * jobs and reaps orphans. When it exits, the kernel kills everything else inside. */
#pragma once

/* `ultari warden`. Returns only when the channel to the supervisor has gone. */
int warden_main(int argc, char **argv);
