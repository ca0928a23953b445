/* Output that outlasts its reader: a server must not die of SIGPIPE when its command has ended. */
#pragma once

/* Takes over the read end of a pipe, and discards what comes until the last writer has left. */
void sink_start(int fd);
