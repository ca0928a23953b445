/*
 * The control protocol between runsbx and its sentry: the sentry's one public header.
 *
 * runsbx starts the sentry with no arguments and an empty environment, in a session of its own,
 * with one end of a stream socket pair on CONTROL_FD, /dev/null on 0 and 1, and its own standard
 * error on 2. It sends CONFIGURE and START. The sentry ends with EXITED or FAILED, by which time
 * every guest is gone. If the socket closes, the sentry kills the guests and exits.
 *
 * Neither side trusts the other's bytes. Both come from one build, so there is no negotiation:
 * CONFIGURE carries a version, which must match.
 */
#pragma once

#include "fs/rule.h"
#include "net/pattern.h"
#include "platform/buf.h"

#define CONTROL_FD 3
#define CONTROL_VERSION 1
#define CONTROL_MAX_PAYLOAD (16u << 20)
#define CONTROL_MAX_FDS 64
/* Of a message in words, this many bytes are shown: enough for a path and a remedy. */
#define CONTROL_MAX_TEXT 8192

/* Where the sentry is, from the folder that holds runsbx. */
#define SENTRY_RELATIVE_PATH "../libexec/runsbx/runsbx-sentry"

enum control_type {
	/* To the sentry. */
	CONTROL_CONFIGURE = 1, /* struct sandbox_config */
	CONTROL_START,         /* struct command_spec, with its descriptors attached */
	CONTROL_SIGNAL,        /* struct signal_request */
	CONTROL_KILL,          /* no payload: end every guest now, and answer EXITED */
	CONTROL_EXPLAIN,       /* an absolute path as one string, in place of START */
	/* From the sentry. */
	CONTROL_VERDICT, /* struct verdict: the last word after EXPLAIN */
	CONTROL_EXITED,  /* struct command_report */
	CONTROL_FAILED,  /* struct command_failure */

	/* Add new types at the end: a sandbox may outlast the runsbx that started it. */

	CONTROL_CONNECT,   /* to the sentry: a connection attached, on which a request comes */
	CONTROL_TERMINATE, /* to the sentry: SIGTERM to every guest, and soon as CONTROL_KILL */
	CONTROL_STARTED,   /* from a named sandbox's sentry: it is up, and its command runs */
	/* Requests, and their answers other than FAILED. */
	CONTROL_DONE,
	CONTROL_ENDED,    /* struct sandbox_ending: the last word on any connection left open */
	CONTROL_EXEC,     /* as START; then SIGNAL and KILL, for this command; answered by EXITED */
	CONTROL_DISCARD,  /* after that EXITED: pipes attached, that guests may still write to */
	CONTROL_PAUSE,    /* answered by DONE */
	CONTROL_RESUME,   /* answered by DONE */
	CONTROL_STATUS,   /* answered by STATUS: struct sandbox_status, then the command's words */
	CONTROL_WAIT,     /* answered by ENDED */
	CONTROL_ADMITTED, /* first answer to EXEC: u64, how much output the command may make */
	CONTROL_DELETE,   /* u32 DELETE_*; answered by DONE with u32 "was running", then ENDED */
	CONTROL_FIND_SITES, /* from the sentry: a library attached, and a pipe for its call sites */
	/* To the sentry, before START: its trunk attached; u32 outward, u32 host loopback too. */
	CONTROL_RELAY,
	/* The next three have one end of a transfer attached: see fs/transfer.h. */
	CONTROL_LAYER,    /* to the sentry, before START: the changes to start from */
	CONTROL_EXPORT,   /* u32 export_kind, and a path; answered by DONE at once */
	CONTROL_IMPORT,   /* path and name, as for import_tree(); DONE at once, and at the end */
	CONTROL_DESCRIBE, /* answered by DONE, with a file of what a fork inherits attached */
	/*
	 * Empty. More of these follow, with u32 whole, u64 and u32 mtime and a path for each
	 * layer_rebase(); and then DONE, which is answered by DONE.
	 */
	CONTROL_APPLIED,

	/* As EXEC, and before it. Answered by DONE unless the command holds a secret's value. */
	CONTROL_VET,
	/* From the sentry, if a command is `observed`: the socket of platform/observation.h. */
	CONTROL_SPECTATOR,
	/*
	 * To the sentry, before START: the socket for its records attached. As a request: answered
	 * by DONE without a log, else by AUDIT with such a socket, u64 job and u64 --audit-io.
	 */
	CONTROL_AUDIT,

	/*
	 * u32 CHECKPOINT_* flags; a transfer for the changes and a stream socket for the state
	 * attached. Answered by ADMITTED once every guest is frozen and can be saved. The sentry
	 * then sends all of the changes, then all of the state, and DONE. FAILED may come at any
	 * point, and the guests then go on. Before all that, runsbx answers with DESCRIBE, and the
	 * bytes of tools/runsbx/description.h.
	 */
	CONTROL_CHECKPOINT,
	/*
	 * To the sentry, before a START with no command: u32 RESTORE_* flags, and a stream socket
	 * attached. The state is read from that after the changes of CONTROL_LAYER, and up to its
	 * end of file. STARTED tells that the processes run.
	 */
	CONTROL_RESTORE,

	/* A string that replaces --narrow-net. Answered by DONE once it is in force. */
	CONTROL_NARROW,
	/*
	 * Answered by DONE with three u64: nanoseconds of processor time, of which only a
	 * difference has a meaning; bytes as --memory counts them; and bytes as --disk does.
	 */
	CONTROL_USAGE,
	/*
	 * Answered by DONE with three u64: the processor time of the guests that are alive, in
	 * nanoseconds; how many processes there have been; and bytes as --disk counts them.
	 */
	CONTROL_ACTIVITY,
	/*
	 * Answered by DONE with three u64: nanoseconds since the last command or copy ended, or 0
	 * during one; how many connections to or from the outside there have been; and how many of
	 * those are still open at their far end.
	 */
	CONTROL_TRAFFIC,

	CONTROL_TYPE_LIMIT,
};

enum delete_flag {
	DELETE_FORCE = 1 << 0,
	DELETE_CHECKPOINTED = 1 << 1, /* those who wait are to be told so */
};

enum checkpoint_flag {
	/* After DONE, guests stay frozen and no request is served until the connection closes. */
	CHECKPOINT_HOLD = 1 << 0,
	CHECKPOINT_FOR_FORK = 1 << 1, /* the changes go as for EXPORT_FOR_FORK */
	/* Refuses a state that could not be restored under the sandbox's own limits. */
	CHECKPOINT_MUST_FIT = 1 << 2,
};

enum restore_flag {
	/* Processes may be of any user, even where that reads more than the sandbox's own user. */
	RESTORE_ANY_USER = 1 << 0,
	RESTORE_PAUSED = 1 << 1, /* no guest runs before CONTROL_RESUME */
};

enum export_kind {
	EXPORT_CHANGES,  /* how the sandbox differs from its image, with paths from its root */
	EXPORT_FOR_FORK, /* the same, and contents are shared where they can be */
	EXPORT_TREE,     /* all that is at the path, with paths from there */
};

enum platform_kind {
	PLATFORM_AUTO,
	PLATFORM_NOTIFY,
	PLATFORM_PTRACE,
};

#define CONTROL_MAX_RULES 4096
#define CONTROL_MAX_MOUNTS 256

/* A host folder or file, shown live. Both paths are absolute, and `source` has no symlink. */
struct mount_spec {
	const char *source, *destination;
	bool read_only;
};

/* 0 is no limit. Reaching one ends the sandbox. */
struct limits {
	uint64_t cpu_time_ms, memory_bytes, disk_bytes;
	uint32_t cpus, pids;
	/* Whether no single file may be larger than `disk_bytes`, even a sparse one. */
	bool cap_file_size;
};

enum rootfs_kind {
	ROOTFS_HOST,     /* the host's own root */
	ROOTFS_FOLDER,   /* another folder, as it stands */
	ROOTFS_UNPACKED, /* an image in the cache: see fs/image_format.h */
};

struct rootfs_spec {
	enum rootfs_kind kind;
	const char *path; /* absolute, with no symlink; NULL for ROOTFS_HOST */
};

/* Where guests find `certificates`: alone, and together with those that the image trusts. */
#define TRUST_FOLDER "/dev/runsbx"
#define TRUST_ADDED "ca.pem"
#define TRUST_BUNDLE "ca-bundle.pem"

struct sandbox_config {
	struct rootfs_spec rootfs;
	const char *certificates; /* PEM for guests to trust, or NULL */
	/* Further commands may enter, and the first is optional. */
	bool named;
	/* After EXITED the sentry still serves files, until its socket closes. A named one does. */
	bool outlives_command;
	bool read_only;
	enum platform_kind platform;
	bool no_fast_path;
	/* Shows only what RULE_INCLUDE, RULE_PASSAGE and RULE_SHOW name. */
	bool project_view;
	uint32_t rule_count, mount_count;
	struct rule *rules;
	struct mount_spec *mounts;
	struct limits limits;
};

struct verdict {
	bool allowed;
	const char *reason; /* may hold any bytes, so escape it */
};

struct command_spec {
	/*
	 * Both end with NULL. argv[0] is looked for on envp's PATH, inside the sandbox; a named one
	 * may start without. With CONTROL_EXEC, `envp` is sorted and adds to the sandbox's, and an
	 * empty `workdir` or `user` means the sandbox's.
	 */
	const char **argv, **envp;
	const char *workdir;
	/* If the guest cannot enter `workdir`, start in / rather than fail. */
	bool workdir_optional;
	/* NAME or UID[:GID], looked up in the sandbox's /etc/passwd; "" for the caller's ids. */
	const char *user;
	/* Take HOME, or USER, from the user's entry instead of from `envp`. */
	bool home_from_user, name_from_user;
	/* The number that each attached descriptor gets in the guest. No other is open there. */
	uint32_t fd_count;
	int fd_numbers[CONTROL_MAX_FDS];
	/* The guest's number for a private pty to make its controlling terminal, or -1. */
	int terminal_fd;
	/* Signals that the command starts with ignored, and blocked: bit N - 1 for signal N. */
	uint64_t ignored_signals, blocked_signals;
	/* OBSERVE_* bits. Those of CONTROL_START hold for every command in the sandbox. */
	uint32_t observed;
	uint64_t audit_job; /* its number in the audit log */
};

enum signal_scope {
	SIGNAL_COMMAND, /* the command's first process */
	SIGNAL_GROUP,   /* its process group, as a terminal would */
	SIGNAL_SANDBOX, /* every guest */
};

struct signal_request {
	int signal;
	enum signal_scope scope;
};

enum limit_kind {
	LIMIT_NONE,
	LIMIT_TIMEOUT,
	LIMIT_CPU_TIME,
	LIMIT_MEMORY,
	LIMIT_DISK,
	LIMIT_PIDS,
	LIMIT_OUTPUT,
};

struct command_report {
	int wait_status; /* as from waitpid() */
	enum limit_kind limit;
	uint64_t cpu_ms, peak_memory_bytes, overlay_bytes, denied, served_calls;
	char first_denied[DESTINATION_TEXT_SIZE]; /* a destination, or empty; may hold any bytes */
};

enum exit_status {
	EXIT_TIMEOUT = 124,
	EXIT_RUNSBX_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_LIMIT = 137,
};

struct command_failure {
	enum exit_status status; /* 125, 126 or 127 */
	const char *message;     /* cause and remedy; may hold any bytes, so escape it */
};

enum sandbox_state {
	SANDBOX_RUNNING,
	SANDBOX_PAUSED,
	SANDBOX_STOPPED,
};

struct sandbox_status {
	enum sandbox_state state;
	int exit_status;  /* once it has stopped */
	uint64_t created; /* seconds since 1970 */
};

struct sandbox_ending {
	int exit_status;
	bool failed; /* runsbx did, as `text` says */
	enum limit_kind limit;
	const char *text; /* the closing line, or ""; may hold any bytes, so escape it */
};

/* A message, whole or in part. Zero it before the first control_receive(). */
struct control_message {
	enum control_type type;
	struct buf payload;
	uint32_t fd_count;
	int fds[CONTROL_MAX_FDS]; /* close-on-exec; take_fd() those that you keep */
	/* Progress of the read. */
	uint32_t header[2];
	size_t received;
};

/* Sends a message whole, waiting if need be. `payload` may be NULL. */
int control_send(int socket, enum control_type type, const struct buf *payload, const int *fds,
		 uint32_t fd_count);

/*
 * Reads without waiting. Returns 0 once `message` is whole, -EAGAIN if the call is to be repeated
 * when the socket is readable, -EPIPE at its end, and -EBADMSG for a frame beyond the limits.
 */
int control_receive(int socket, struct control_message *message);

/* Gives the type of the next message, and leaves it unread. Returns as control_receive() does. */
int control_peek(int socket, enum control_type *type);

/* Frees the payload and the descriptors, and readies `message` for the next read. */
void control_message_reset(struct control_message *message);

/*
 * Payloads. A decoder returns -EBADMSG unless every field is in range. The strings that it yields
 * point into `payload`.
 */
void control_encode_config(struct buf *payload, const struct sandbox_config *config);
int control_decode_config(const struct buf *payload, struct sandbox_config *config);
/* Frees the arrays of a decoded configuration. */
void sandbox_config_free(struct sandbox_config *config);

void control_encode_verdict(struct buf *payload, const struct verdict *verdict);
int control_decode_verdict(const struct buf *payload, struct verdict *verdict);

void control_encode_command(struct buf *payload, const struct command_spec *spec);
int control_decode_command(const struct buf *payload, struct command_spec *spec);
/* Frees the arrays of a decoded command. */
void command_spec_free(struct command_spec *spec);

void control_encode_signal(struct buf *payload, const struct signal_request *request);
int control_decode_signal(const struct buf *payload, struct signal_request *request);

void control_encode_report(struct buf *payload, const struct command_report *report);
int control_decode_report(const struct buf *payload, struct command_report *report);

void control_encode_failure(struct buf *payload, const struct command_failure *failure);
int control_decode_failure(const struct buf *payload, struct command_failure *failure);

void control_encode_status(struct buf *payload, const struct sandbox_status *status);
/* Leaves `reader` at what follows. */
int control_decode_status(struct reader *reader, struct sandbox_status *status);

void control_encode_ending(struct buf *payload, const struct sandbox_ending *ending);
int control_decode_ending(const struct buf *payload, struct sandbox_ending *ending);
