#include "tools/runsbx/snapshot.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "fs/transfer.h"
#include "tools/runsbx/export.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/run.h"

static int open_source(struct snapshot *snapshot, const char *path, bool optional, struct buf *why)
{
	autofree char *absolute = NULL;
	int err = path_make_absolute(path, "the archive", &absolute, why);
	struct stat st;

	if (err < 0)
		return err;
	snapshot->source_path = path;
	err = snapshot->source = check(open(absolute, O_RDONLY | O_NOCTTY | O_CLOEXEC));
	if (err >= 0 && fstat(snapshot->source, &st) == 0) {
		/* As mktemp leaves it. */
		if (optional && S_ISREG(st.st_mode) && st.st_size == 0)
			close_fd(&snapshot->source);
		err = S_ISDIR(st.st_mode) ? -EISDIR : 0;
	}
	if (err >= 0 || (err == -ENOENT && optional))
		return 0;
	return explain(why, err, "cannot read '%s': %s; name an archive that you can read", path,
		       strerror(-err));
}

int snapshot_prepare(struct run *run, struct buf *why)
{
	const struct options *options = run->options;
	const char *source = options->sync_tar ? options->sync_tar : options->import_tar;
	const char *destination = options->sync_tar ? options->sync_tar : options->export_tar;
	int err = 0;

	if (options->sync_tar && (options->import_tar || options->export_tar))
		return explain(why, -EINVAL,
			       "--sync-tar both imports and exports; leave out --%s-tar",
			       options->import_tar ? "import" : "export");
	if (destination) {
		run->plan.config.outlives_command = true;
		err = export_prepare(&run->snapshot.destination, destination, why);
	}
	return err < 0 || !source ? err
				  : open_source(&run->snapshot, source, options->sync_tar, why);
}

int snapshot_start_loader(int fd, const char *name, uint64_t room, int progress_fd, pid_t *pid,
			  struct buf *why)
{
	char numbers[4][HELPER_NUMBER_SIZE];
	int ends[2];
	int err = transfer_pair(ends);

	if (err < 0)
		return explain(why, err, "cannot import: %s; raise ulimit -n", strerror(-err));

	autoclose int sentrys = ends[0];
	autoclose int loaders = ends[1];
	const char *argv[] = { ARCHIVE_HELPER,
			       "load",
			       helper_number(numbers[0], fd),
			       name,
			       helper_number(numbers[1], loaders),
			       helper_number(numbers[2], (int64_t)MIN(room, INT64_MAX)),
			       helper_number(numbers[3], progress_fd),
			       NULL };

	*pid = helper_start(argv, (int[]){ fd, loaders, progress_fd }, progress_fd < 0 ? 2 : 3,
			    why);
	return *pid < 0 ? *pid : take_fd(&sentrys);
}

int snapshot_before_command(struct run *run, struct buf *why)
{
	struct snapshot *snapshot = &run->snapshot;
	const struct limits *limits = &run->plan.config.limits;
	const int saved = run->detachment.saved_stderr;
	const int progress_fd = saved >= 0 ? saved : STDERR_FILENO;

	if (snapshot->source >= 0) {
		autoclose int source = take_fd(&snapshot->source);

		snapshot->layer = snapshot_start_loader(
			source, snapshot->source_path,
			MIN(limits->disk_bytes, limits->memory_bytes),
			run->options->quiet ? -1 : progress_fd, &snapshot->loader, why);
		if (snapshot->layer < 0)
			return snapshot->layer;
	}

	autoclose int layer = take_fd(&snapshot->layer);
	int err = layer < 0 ? 0 : control_send(run->sentry.socket, CONTROL_LAYER, NULL, &layer, 1);
	/* A sentry that has already left may have said why. */
	if (err < 0 && err != -EPIPE)
		return explain(why, err, "cannot import: %s; raise ulimit -n", strerror(-err));
	return 0;
}

static void stop_loader(struct snapshot *snapshot)
{
	if (snapshot->loader <= 0)
		return;
	kill(snapshot->loader, SIGKILL);
	waitpid(snapshot->loader, NULL, 0);
	snapshot->loader = 0;
}

bool snapshot_await_import(struct run *run)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	struct snapshot *snapshot = &run->snapshot;
	struct terminal *terminal = run->streams.terminal;
	sigset_t awaited;

	if (snapshot->loader <= 0)
		return true;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (signals_is_default(&run->signals, endings[i]))
			sigaddset(&awaited, endings[i]);
	}
	/* There is no command yet to take a Ctrl-C. */
	if (terminal)
		terminal_suspend(terminal);

	for (bool ended = false;;) {
		const int64_t left = ended ? 0 : MAX(run->deadline - monotonic_ns(), 0);
		const int signal = sigtimedwait(
			&awaited, NULL, &(struct timespec){ left / NS_PER_SEC, left % NS_PER_SEC });

		if (signal > 0 && signal != SIGCHLD)
			run->outcome.abandoned_on = signal;
		else if (ended)
			break;
		else if (!left)
			run->outcome.command.limit = LIMIT_TIMEOUT;
		if (run->outcome.abandoned_on || run->outcome.command.limit)
			return false;
		ended = waitpid(snapshot->loader, NULL, WNOHANG) != 0;
		if (ended)
			snapshot->loader = 0;
	}
	if (terminal)
		terminal_resume(terminal);
	return true;
}

int snapshot_after_command(struct run *run, struct buf *why)
{
	if (!run->snapshot.destination.path)
		return 0;

	autoclose int connection = child_connect(&run->sentry);
	if (connection < 0)
		return explain(why, connection,
			       "cannot export the sandbox's files, since its sentry is gone (%s)",
			       strerror(-connection));

	autoclose int socket = export_open(connection, EXPORT_CHANGES, NULL, why);
	return socket < 0 ? socket
			  : export_save(socket, &run->snapshot.destination, "", run->options->quiet,
					why);
}

void snapshot_free(struct snapshot *snapshot)
{
	stop_loader(snapshot);
	close_fd(&snapshot->source);
	close_fd(&snapshot->layer);
	outfile_close(&snapshot->destination);
}
