/* runsbx diff and apply: hand a sandbox's changes, or a tar of them, to runsbx-results. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tools/runsbx/client.h"
#include "tools/runsbx/export.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/plan.h"
#include "tools/runsbx/results.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/verbs.h"

static int open_archive(struct results_request *request, const char *name, struct buf *why)
{
	struct stat st;

	request->archive = name;
	request->source = check(streq(name, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
						 : open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC));
	if (request->source == -ENOENT)
		return explain(why, -ENOENT,
			       "sandbox or file '%s' not found; runsbx list shows the sandboxes",
			       name);
	if (request->source >= 0 && fstat(request->source, &st) == 0 && !S_ISDIR(st.st_mode))
		return 0;
	return explain(why, -EINVAL, "cannot read '%s': %s; name a sandbox or a tar", name,
		       strerror(request->source < 0 ? -request->source : EISDIR));
}

/* A sandbox comes before a file of its name, which ./NAME still reaches. */
static int open_source(struct results_request *request, const char *name, struct buf *why)
{
	autoclose int connection = state_is_id(name) ? client_connect(name, why) : -ENOENT;

	if (connection == -ENOENT) {
		buf_free(why);
		return open_archive(request, name, why);
	}
	request->source =
		connection < 0 ? connection : export_open(connection, EXPORT_CHANGES, NULL, why);
	if (request->source < 0 || request->action != RESULTS_APPLY)
		return MIN(request->source, 0);
	request->sandbox = client_connect(name, why);
	return MIN(request->sandbox, 0);
}

/* Where git would have the names in a patch start, or else `folder` itself. */
static char *top_of_work_tree(const char *folder)
{
	autofree char *above = xstrdup(folder);

	for (char *slash = above + strlen(above); slash && slash > above;
	     slash = strrchr(above, '/')) {
		*slash = '\0';

		autofree char *repository = path_join(above, ".git");
		if (access(repository, F_OK) == 0)
			return take_ptr(&above);
	}
	return xstrdup(folder);
}

/* `here` is NULL for another root, where the host's symlinks mean nothing. */
static int add_scopes(struct results_request *request, const struct strlist *only, const char *here,
		      const char *fallback, struct buf *why)
{
	for (size_t i = 0; i < only->count; i++) {
		autofree char *path = NULL;
		int err = path_make_absolute(only->items[i], "--only", &path, why);

		if (err < 0)
			return err;
		strlist_add(&request->scopes,
			    here ? results_scope_of(path, here) : path_normalise(path));
	}
	if (only->count == 0)
		strlist_add(&request->scopes, xstrdup(fallback));
	return 0;
}

static int hand_over(const struct options *options, enum results_action action, struct buf *why)
{
	__attribute__((cleanup(rootfs_free))) struct rootfs rootfs = { 0 };
	autorequest struct results_request request = RESULTS_REQUEST(action);
	int err = rootfs_prepare(&rootfs, options, why);

	if (err < 0)
		return err;

	const bool on_host = rootfs.spec.kind == ROOTFS_HOST;
	autofree char *here = on_host ? getcwd(NULL, 0) : xstrdup("/");
	if (!here)
		return explain(why, last_error(),
			       "cannot find the current folder: %m; enter another");

	autofree char *base = rootfs_tree(&rootfs);
	autofree char *top = top_of_work_tree(here);
	const bool lists = action == RESULTS_LIST || action == RESULTS_JSON;
	request.base = base;
	request.folder = top;
	request.room = plan_disk_limit(&options->config.limits);
	request.force = options->force;
	request.quiet = options->quiet;
	err = add_scopes(&request, &options->only, on_host ? here : NULL, lists ? "/" : here, why);
	if (err == 0)
		err = open_source(&request, options->operands[0], why);
	return err < 0 ? err : results_run(&request, why);
}

static int run(const struct options *options, enum results_action action)
{
	autobuf struct buf why = { 0 };

	if (hand_over(options, action, &why) == 0)
		return EXIT_SUCCESS;
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}

int verb_diff(const struct options *options)
{
	if (options->patch && options->json) {
		complain("diff prints either a patch or JSON; leave out --patch or --json");
		return EXIT_RUNSBX_FAILED;
	}
	return run(options, options->patch  ? RESULTS_PATCH
			    : options->json ? RESULTS_JSON
					    : RESULTS_LIST);
}

int verb_apply(const struct options *options)
{
	return run(options, options->dry_run ? RESULTS_DRY_RUN : RESULTS_APPLY);
}
