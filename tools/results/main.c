/* runsbx-results: started by runsbx, as tools/runsbx/results.h describes. */
#include <signal.h>

#include "tools/archive/unpack.h"
#include "tools/results/apply.h"
#include "tools/results/report.h"
#include "tools/results/review.h"
#include "tools/results/show.h"
#include "tools/results/survey.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"

static int patch(const struct result_set *set, struct buf *why)
{
	int err = apply_check_conflicts(set, why);

	if (err == 0)
		return show_patch(set, STDOUT_FILENO, why);
	return explain(why, err,
		       ", so a patch could undo that; narrow it with --only, name the sandbox's "
		       "--rootfs, or add --force");
}

static int apply(struct result_set *set, struct buf *why)
{
	const bool dry = set->request->action == RESULTS_DRY_RUN;
	bool begun = false;

	apply_leave_out_special(set);

	int err = dry ? show_list(set, STDOUT_FILENO, true, NULL, why) : 0;
	if (err < 0)
		return err;
	err = dry ? apply_check(set, why) : apply_set(set, &begun, why);
	if (err < 0 && begun)
		return explain(why, err, ", and only part was applied; mend that, and apply again");
	if (err < 0)
		return explain(why, err, ", so nothing was applied; %s",
			       err == -ESTALE ? "narrow it with --only, or overwrite with --force"
					      : "mend that, or narrow it with --only");
	report_applied(set);
	return dry || set->request->quiet ? 0 : show_list(set, STDOUT_FILENO, true, NULL, why);
}

static void warn_of_risks(const struct result_set *set)
{
	autobuf struct buf message = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < set->count; i++) {
		const struct result *result = set->items[i];

		if (result->chosen && result_risk(result) && count++ == 0)
			buf_printf(&message, "kept %s, which can run code later (%s)", result->path,
				   result_risk(result));
	}
	if (count > 1)
		buf_printf(&message, ", and %zu more such", count - 1);
	if (count > 0)
		complain(message.data);
}

/* The sandbox is about to go, so what cannot take its place must go somewhere. */
static int keep(struct result_set *set, struct buf *why)
{
	autobuf struct buf folder = { 0 };
	bool begun;

	for (size_t i = 0; i < set->count; i++)
		set->items[i]->chosen &= set->items[i]->mode != 0;
	apply_leave_out_special(set);

	int err = apply_set(set, &begun, why);
	if (err == 0 && !set->request->quiet && isatty(STDERR_FILENO))
		warn_of_risks(set);
	if (err == 0)
		return 0;
	if (apply_aside(set, &folder) < 0)
		return explain(why, err, ", and there is no room to keep the results elsewhere");
	return explain(why, err, ", so the results were kept in %s; move them from there",
		       folder.data);
}

static int act(struct result_set *set, struct buf *why)
{
	switch (set->request->action) {
	case RESULTS_LIST:
		return show_list(set, STDOUT_FILENO, false, NULL, why);
	case RESULTS_JSON:
		return show_json(set, STDOUT_FILENO, why);
	case RESULTS_PATCH:
		return patch(set, why);
	case RESULTS_DRY_RUN:
	case RESULTS_APPLY:
		return apply(set, why);
	case RESULTS_KEEP:
		return keep(set, why);
	case RESULTS_REVIEW:
		return review_set(set, why);
	}
	return -EINVAL;
}

static int serve(struct results_request *request, struct buf *why)
{
	__attribute__((cleanup(set_free))) struct result_set set = { .request = request };
	autosource struct change_source *source =
		request->archive[0] ? changes_from_archive(request->source, request->archive)
				    : changes_from_sentry(take_fd(&request->source));

	source->progress = progress_start(request->quiet ? -1 : STDERR_FILENO, "reading changes");

	int err = set_load(&set, source, why);
	progress_clear(&source->progress);
	/* Their absence would be taken for a deletion. */
	if (err == 0 && source->left_out && request->action == RESULTS_APPLY && !request->force)
		return explain(why, -EIO,
			       "the sandbox cannot give what is named above, so nothing was "
			       "applied; add --force to go on without it");
	if (err == 0)
		err = survey_set(&set, why);
	return err < 0 ? err : act(&set, why);
}

int main(int argc, char **argv)
{
	autorequest struct results_request request = RESULTS_REQUEST(RESULTS_LIST);
	autobuf struct buf why = { 0 };

	if (argc < 2 || results_request_parse(&request, argv + 1, (size_t)argc - 2) < 0)
		fatal("this program is started by runsbx; run that instead");
	/* A file size limit is to be reported like a full disk. */
	(void)signal(SIGXFSZ, SIG_IGN);
	return helper_conclude(argv[argc - 1], serve(&request, &why), &why);
}
