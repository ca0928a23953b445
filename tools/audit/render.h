/* From a record on the wire (platform/record.h) to its JSON. Any bytes may come in. */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/audit_writer.h"

#define RUN_ID_SIZE 17

/* Zero it, and set `run`. */
struct renderer {
	char run[RUN_ID_SIZE];
	/* The sandbox's, as a list; and by job, as JSON or NULL for those of job 0. */
	struct buf base_labels;
	char **labels;
	size_t job_count;
};

struct origin {
	enum audit_reporter reporter;
	uint64_t job; /* with REPORTER_EXEC */
};

/* Makes room for a job's labels. */
void renderer_expect_job(struct renderer *renderer, uint64_t job);
void renderer_free(struct renderer *renderer);

/*
 * Adds a line for `record`, which starts after its size: an object without its closing brace. Adds
 * nothing, and returns -EBADMSG, for one that is malformed or is not its reporter's to make.
 */
int render_record(struct renderer *renderer, struct origin origin, struct reader record,
		  struct buf *out);

/* The same for an event of the writer's own. `fields` is JSON, each with a comma before it. */
void render_own(const struct renderer *renderer, const char *event, const char *fields,
		struct buf *out);
