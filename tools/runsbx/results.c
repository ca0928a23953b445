#include "tools/runsbx/results.h"

#include "tools/runsbx/helper.h"
#include "tools/runsbx/paths.h"

enum argument {
	ARG_ACTION,
	ARG_SOURCE,
	ARG_ARCHIVE,
	ARG_SANDBOX,
	ARG_BASE,
	ARG_ROOM,
	ARG_FOLDER,
	ARG_FORCE,
	ARG_QUIET,
	ARG_SCOPES,
};

void results_request_free(struct results_request *request)
{
	close_fd(&request->source);
	close_fd(&request->sandbox);
	strlist_free(&request->scopes);
}

char *results_scope_of(const char *path, const char *folder)
{
	autofree char *plain = path_normalise(path);

	if (!streq(folder, "/") && path_is_within(plain, folder))
		return take_ptr(&plain);

	char *slash = strrchr(plain, '/');
	*slash = '\0';

	autofree char *parent = path_resolve(plain);
	return path_join(parent, slash + 1);
}

int results_run(const struct results_request *request, struct buf *why)
{
	char *const fixed[ARG_SCOPES] = {
		[ARG_ACTION] = xasprintf("%d", request->action),
		[ARG_SOURCE] = xasprintf("%d", request->source),
		[ARG_ARCHIVE] = xstrdup(request->archive),
		[ARG_SANDBOX] = xasprintf("%d", request->sandbox),
		[ARG_BASE] = xstrdup(request->base),
		[ARG_ROOM] = xasprintf("%lu", request->room),
		[ARG_FOLDER] = xstrdup(request->folder),
		[ARG_FORCE] = xasprintf("%d", request->force),
		[ARG_QUIET] = xasprintf("%d", request->quiet),
	};
	const int fds[] = { request->source, request->sandbox };
	autolist struct strlist words = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		strlist_add(&words, fixed[i]);
	for (size_t i = 0; i < request->scopes.count; i++)
		strlist_add(&words, xstrdup(request->scopes.items[i]));
	return helper_run(RESULTS_HELPER, &words, fds, request->sandbox < 0 ? 1 : 2, why);
}

int results_request_parse(struct results_request *request, char *const *args, size_t count)
{
	if (count <= ARG_SCOPES || (unsigned int)parse_index(args[ARG_ACTION]) > RESULTS_REVIEW)
		return -EINVAL;
	*request = (struct results_request){
		.action = (enum results_action)parse_index(args[ARG_ACTION]),
		.source = parse_index(args[ARG_SOURCE]),
		.archive = args[ARG_ARCHIVE],
		.sandbox = parse_index(args[ARG_SANDBOX]),
		.base = args[ARG_BASE],
		.room = strtoull(args[ARG_ROOM], NULL, 10),
		.folder = args[ARG_FOLDER],
		.force = streq(args[ARG_FORCE], "1"),
		.quiet = streq(args[ARG_QUIET], "1"),
	};
	for (size_t i = ARG_SCOPES; i < count; i++)
		strlist_add(&request->scopes, xstrdup(args[i]));
	return 0;
}
