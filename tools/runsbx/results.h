/* What runsbx asks of runsbx-results, the helper that shows changes and writes them to the host. */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

#define RESULTS_HELPER "runsbx-results"

enum results_action {
	RESULTS_LIST,
	RESULTS_JSON,
	RESULTS_PATCH,
	RESULTS_DRY_RUN,
	RESULTS_APPLY,
	RESULTS_KEEP,
	RESULTS_REVIEW,
};

struct results_request {
	enum results_action action;
	/* The changes: a tar that `archive` names, or with "" there, what export_open() gave. */
	int source;
	const char *archive;
	/* A connection on which to tell a live sandbox what was applied, or -1. */
	int sandbox;
	/* The folder that they are changes to, and how many bytes of them may be held. */
	const char *base;
	uint64_t room;
	/* Only what is at or below one of `scopes` counts. A patch's names start from `folder`. */
	const char *folder;
	struct strlist scopes;
	bool force, quiet;
};

#define RESULTS_REQUEST(what)                                                             \
	{                                                                                 \
		.action = (what), .source = -1, .archive = "", .sandbox = -1, .base = "/" \
	}

void results_request_free(struct results_request *request);
#define autorequest __attribute__((cleanup(results_request_free)))

/*
 * The scope that an absolute `path` names. It follows no symlink at its end, nor any below
 * `folder`, since an earlier command may have left one there to widen it.
 */
char *results_scope_of(const char *path, const char *folder);

/* All paths are absolute and normalised. */
int results_run(const struct results_request *request, struct buf *why);

/* For the helper: `args` are all of its arguments but the last. */
int results_request_parse(struct results_request *request, char *const *args, size_t count);
