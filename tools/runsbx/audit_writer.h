/*
 * What runsbx and the log's writer say to each other, in the frames of sentry/control.h.
 *
 *   CONTROL_CONFIGURE  the log attached, and then any key; the log's name, the key's or "", and
 *                      u64 limit. Answered by DONE.
 *   CONTROL_AUDIT      a socket for records attached; u32 enum audit_reporter, u64 job.
 *   CONTROL_DONE       take what the sockets hold, and end the log. Answered by DONE, with the
 *                      last hash.
 *
 * At any time the writer may send FAILED, and the sandbox must then stop. It closes a reporter's
 * socket once that has ended, and all that came on it is in the log.
 */
#pragma once

#define AUDIT_HELPER "runsbx-audit"
#define AUDIT_VERSION 1

/* The longest that the log may be locked or take nothing, before that counts as a failure. */
#define AUDIT_PATIENCE_SECONDS 30

/* The status of `audit verify` for a log that it could read, and found wanting. */
#define EXIT_NOT_INTACT 1

enum audit_reporter {
	REPORTER_RUNSBX,
	REPORTER_EXEC, /* a runsbx exec, which speaks of its one job */
	REPORTER_SENTRY,
	REPORTER_RELAY,
};
