/*
 * Contexts: interpreters that keep their state from one cell to the next. Each lives in the sandbox
 * (tools/interpreter/), so nothing here lasts between calls. The sandbox needs agent_add_flags().
 *
 * Where the call names a user, a context starts in their home folder, but runs as root, as on E2B.
 * The context whose id is a language's name is that language's default, and is made at first use.
 * Errors are those of exec.h and code_answer.h, and -EINVAL for a bad argument.
 */
#pragma once

#include "tools/agent/channel.h"
#include "tools/agent/code_answer.h"

#define MAX_CODE_BYTES (4u << 20)
/* Of all that one cell prints and returns. */
#define MAX_ANSWER_BYTES (256u << 20)

struct code_cell {
	const char *context;
	const char *source;
	const char *const *env; /* NAME=VALUE for this cell alone, ended by NULL; or NULL */
};

/* One request to a context. It must stay where it is, from code_begin() to code_close(). */
struct code_run {
	struct agent_channel channel;
	struct agent_call call;
	struct strlist labels;
	struct code_answer answer;
	size_t received;
};

#define CODE_RUN_NONE                         \
	{                                     \
		.channel = AGENT_CHANNEL_NONE \
	}

/* The id of a language's default context. NULL or "" is Python. Returns NULL if it is unknown. */
const char *code_default_context(const char *language, struct buf *why);

/* Returns once the cell runs or waits for its turn. Call code_close() whatever the result. */
int code_begin(struct code_run *run, const struct agent_call *call, const struct code_cell *cell,
	       struct buf *why);

/* As code_answer_next(), but waits. After -ETIMEDOUT it may be called again. */
int code_next(struct code_run *run, json_t **event, int64_t deadline, struct buf *why);

/* Asks the cell to end. Its events go on until it has. */
void code_interrupt(struct code_run *run);

/* A cell that has not ended is interrupted, and its context stays. */
void code_close(struct code_run *run);
#define autocode __attribute__((cleanup(code_close)))

/* These two give objects with id, language and cwd: one, and an array. `folder` may be NULL. */
int code_create(const struct agent_call *call, const char *id, const char *language,
		const char *folder, json_t **context, struct buf *why);
int code_list(const struct agent_call *call, json_t **contexts, struct buf *why);

/* Both end its interpreter, with all in that process group. The first waits for a new one. */
int code_restart(const struct agent_call *call, const char *id, struct buf *why);
int code_remove(const struct agent_call *call, const char *id, struct buf *why);
