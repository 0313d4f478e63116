/* The inner half of an upload or a download: this executable, run as a job in the work directory,
 * with the stream (base/archive.h) on its standard input or output.
 *
 *     transfer send PATH
 *     transfer receive DESTINATION NAME    NAME is "." to merge a folder's entries */
#pragma once

int transfer_main(int argc, char **argv);
