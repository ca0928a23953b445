/*
 * Commands that outlast the request that started them, and the server. Each has a keeper in the
 * sandbox, which holds its pipes or its terminal, so nothing need stay connected. The sandbox needs
 * agent_add_flags(). Users, paths and errors are as in files.h, and -ESRCH means that no such
 * command runs. All that comes back is a guest's word.
 */
#pragma once

#include "tools/agent/channel.h"

struct agent_launch {
	const char *const *argv; /* ended by NULL, and looked for on PATH */
	const char *const *env;  /* as in struct agent_command */
	const char *folder;      /* NULL for where a relative path starts */
	const char *tag;         /* any name to find it by; or NULL */
	bool input;              /* whether it reads a pipe, rather than /dev/null */
	bool terminal;           /* in place of all three streams */
	uint16_t columns, rows;
	/* After this its process group is killed, whether or not anybody is attached. 0 is never.
	 */
	uint32_t timeout_ms;
};

/*
 * An attachment to a command's output. The command waits while one is slow. While there is none,
 * its keeper saves the latest MiB for the next, but forgets a command that ends.
 */
struct agent_process {
	uint32_t pid;
	struct agent_channel channel;
};

#define AGENT_PROCESS_NONE                    \
	{                                     \
		.channel = AGENT_CHANNEL_NONE \
	}

struct agent_event {
	enum wire_type type; /* WIRE_STDOUT, WIRE_STDERR, WIRE_TERMINAL, or WIRE_EXITED at last */
	const void *data;    /* lasts until the next event */
	size_t size;
	int wait_status; /* as from waitpid() */
	bool timed_out;
};

/* Each attaches. Call agent_process_close() whatever the result, which leaves the command running.
 */
int agent_process_start(struct agent_process *process, const struct agent_call *call,
			const struct agent_launch *launch, struct buf *why);
int agent_process_attach(struct agent_process *process, const struct agent_call *call, uint32_t pid,
			 struct buf *why);

/*
 * After -ETIMEDOUT it may be called again. -EFBIG, with the command killed, once its output exceeds
 * the sandbox's --max-output.
 */
int agent_process_next(struct agent_process *process, struct agent_event *event, int64_t deadline,
		       struct buf *why);

void agent_process_close(struct agent_process *process);
#define autoprocess __attribute__((cleanup(agent_process_close)))

/* These reach the command of any user. */

/* Returns once its pipe or terminal has taken all of it. -EPIPE if it has no input. */
int agent_process_write(const struct agent_call *call, uint32_t pid, const void *data, size_t size,
			struct buf *why);
int agent_process_close_input(const struct agent_call *call, uint32_t pid, struct buf *why);

/* To its process group. */
int agent_process_signal(const struct agent_call *call, uint32_t pid, int signal, struct buf *why);

/* -ENOTTY if it has no terminal. */
int agent_process_resize(const struct agent_call *call, uint32_t pid, uint16_t columns,
			 uint16_t rows, struct buf *why);

struct agent_process_info {
	uint32_t pid;
	const char *tag, *folder; /* "" where none was given */
	/* Strings, for reader_string() while any bytes are left. There is at least one word. */
	struct reader env, words;
};

/* A negative result of `visit` ends the list, and is the result. */
int agent_process_list(const struct agent_call *call,
		       int (*visit)(void *context, const struct agent_process_info *info),
		       void *context, struct buf *why);

/* The decoders behind all that. They return -EBADMSG unless every field is in range. */
int agent_decode_event(const struct wire_frame *frame, struct agent_event *event);
int agent_decode_process(struct reader body, struct agent_process_info *info);
