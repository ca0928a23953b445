#include "tools/runsbx/audit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "net/secret.h"
#include "platform/record.h"
#include "tools/runsbx/audit_io.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/run.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/supervise.h"

/* Longer than the writer's own, so that it is the one to say what is wrong. */
#define PATIENCE_NS ((AUDIT_PATIENCE_SECONDS + 5) * NS_PER_SEC)

void audit_foresee(struct run *run)
{
	if (!run->options->audit.file || !*run->command)
		return;
	run->audit.job = run->audit.last_job = 1;
	audit_io_start(run->audit.job, run->options->audit.io_limit);
}

static int hide(struct rule_set *rules, const char *flag, const char *typed, struct buf *why)
{
	autofree char *folder = getcwd(NULL, 0);
	struct stat st = { .st_mode = S_IFREG }; /* what a missing one will be */

	if (!typed || (stat(typed, &st) < 0 && errno != ENOENT) ||
	    !(S_ISREG(st.st_mode) || S_ISFIFO(st.st_mode)))
		return 0;
	if (st.st_nlink > 1)
		return explain(why, -EMLINK,
			       "%s %s has another hard link, which the sandbox could see; give a "
			       "file with one name",
			       flag, typed);
	if (typed[0] != '/' && !folder)
		return explain(why, -ENOENT,
			       "cannot find the current folder; give %s an absolute path", flag);

	autofree char *path = typed[0] == '/' ? xstrdup(typed) : path_join(folder, typed);
	rules_add_path(rules, RULE_HIDE, path, rules_reason(rules, flag, typed));
	return 0;
}

int audit_hide(const struct options *options, struct rule_set *rules, struct buf *why)
{
	const int err = hide(rules, "--audit", options->audit.file, why);

	return err < 0 ? err : hide(rules, "--audit-key", options->audit.key_file, why);
}

int audit_check_outputs(const struct options *options, struct buf *why)
{
	const char *const kept[] = { options->audit.file, options->audit.key_file };

	return outputs_spare(options, kept, ARRAY_SIZE(kept), "the audit log or its key", why);
}

static bool is_same_file(int fd, const struct stat *file)
{
	struct stat st;

	return fstat(fd, &st) == 0 && st.st_dev == file->st_dev && st.st_ino == file->st_ino;
}

/* Through a stream the command could read the log, or write lines into it. */
static bool is_a_stream(const struct options *options, int log)
{
	struct stat st;

	if (fstat(log, &st) < 0 || (S_ISCHR(st.st_mode) && !isatty(log)))
		return false;
	for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
		if (!options->detached[fd] && is_same_file(fd, &st))
			return true;
	}
	for (size_t i = 0; i < options->passed_fd_count; i++) {
		if (is_same_file(options->passed_fds[i], &st))
			return true;
	}
	return false;
}

/* A file is read too, for the end of its chain; a pipe that was would never lose its reader. */
static int open_log(const char *path, struct buf *why)
{
	struct stat st;
	const int access = stat(path, &st) < 0 || S_ISREG(st.st_mode) ? O_RDWR : O_WRONLY;
	const int fd = path_open_output(path, access | O_APPEND, 0600);

	if (fd == -ELOOP)
		return explain(why, fd, "--audit %s is a symlink; name the file itself", path);
	if (fd < 0)
		return explain(why, fd,
			       "cannot open the audit log %s: %s; give --audit another file", path,
			       strerror(-fd));
	return fd;
}

int audit_prepare(struct run *run, struct buf *why)
{
	const struct audit_options *given = &run->options->audit;
	struct stat st;

	if (!given->file && (given->key_file || given->limit || given->io_limit))
		return explain(why, -EINVAL, "--audit-%s needs a log; add --audit FILE",
			       given->key_file ? "key"
			       : given->limit  ? "limit"
					       : "io");
	if (!given->file)
		return 0;
	run->audit.file = open_log(given->file, why);
	if (run->audit.file < 0)
		return run->audit.file;
	if (is_a_stream(run->options, run->audit.file))
		return explain(why, -EINVAL,
			       "--audit %s is also one of the command's streams; give it a file or "
			       "a pipe of its own",
			       given->file);
	if (fstat(run->audit.file, &st) == 0 && S_ISREG(st.st_mode))
		run->audit.identity = (struct log_identity){ st.st_dev, st.st_ino };
	if (given->key_file) {
		run->audit.key = check(open(given->key_file, O_RDONLY | O_NOCTTY | O_CLOEXEC));
		if (run->audit.key < 0)
			return explain(why, run->audit.key,
				       "cannot read --audit-key %s: %m; give a file that you can",
				       given->key_file);
	}
	return audit_hide(run->options, &run->plan.rules, why);
}

int audit_check_fork(const struct options *options, struct log_identity parent, struct buf *why)
{
	const char *file = options->audit.file;
	struct stat st;

	if (!file || (!path_names_descriptor(file) && stat(file, &st) == 0 &&
		      st.st_dev == parent.device && st.st_ino == parent.inode))
		return 0;
	return explain(why, -ESTALE,
		       "a fork writes to its parent's audit log, and %s is a pipe, a descriptor or "
		       "no longer that file; use runsbx tar and --import-tar",
		       file);
}

/* Waits for the writer's next word. Anything but DONE is a failure, of which the first is kept. */
static int await_writer(struct audit *audit, struct control_message *answer)
{
	struct command_failure failure;
	const int err = client_receive(audit->writer.socket, answer, monotonic_ns() + PATIENCE_NS);

	if (err == 0 && answer->type == CONTROL_DONE)
		return 0;
	if (err == 0 && answer->type == CONTROL_FAILED &&
	    control_decode_failure(&answer->payload, &failure) == 0) {
		if (audit->failure.length == 0)
			buf_printf(&audit->failure, "%.*s", CONTROL_MAX_TEXT, failure.message);
		return -EREMOTEIO;
	}
	if (audit->failure.length == 0)
		buf_printf(&audit->failure, "%s, so the sandbox was stopped; %s",
			   err == -ETIMEDOUT ? "the audit log takes nothing"
					     : "the audit log's writer died",
			   err == -ETIMEDOUT ? "put it on a local disk"
					     : "unless you ended it, install " AUDIT_HELPER
					       " and the libraries that it needs");
	close_fd(&audit->writer.socket);
	return -EPIPE;
}

static int connect_for(struct audit *audit, enum audit_reporter reporter, uint64_t job)
{
	autobuf struct buf payload = { 0 };
	int ends[2];

	if (audit->writer.socket < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;

	autoclose int ours = ends[0];
	autoclose int theirs = ends[1];

	buf_put_u32(&payload, reporter);
	buf_put_u64(&payload, job);

	const int err = control_send(audit->writer.socket, CONTROL_AUDIT, &payload, &theirs, 1);
	automessage struct control_message cause = { 0 };

	/* A writer that has already left may have said why. */
	if (err == -EPIPE)
		(void)await_writer(audit, &cause);
	return err < 0 ? -1 : take_fd(&ours);
}

int audit_connect(struct audit *audit, enum audit_reporter reporter)
{
	return connect_for(audit, reporter, 0);
}

static int no_connection(struct buf *why)
{
	return explain(why, -EMFILE, "cannot reach the audit log's writer; raise ulimit -n");
}

/* The command that fetches a secret may hold a credential of its own. */
static char *censor(const char *flag)
{
	autospec struct secret_spec spec = { 0 };
	const char *value = skip_prefix(flag, "--secret=");

	if (value && secret_parse(value, &spec) == 0 && spec.source == SOURCE_COMMAND)
		return xasprintf("--secret=%s=cmd:...@%s", spec.name, spec.host_list);
	return xstrdup(flag);
}

static void record_flags(struct buf *record, const struct options *options)
{
	autolist struct strlist shown = { 0 };

	for (size_t i = 0; i < options->heritage.count; i++)
		strlist_add(&shown, censor(options->heritage.items[i]));
	record_list(record, FIELD_LIST, "flags", shown.items, shown.count);
}

/* Names only: a value may be a secret. */
static void record_variables(struct buf *record, const struct options *options)
{
	autolist struct strlist names = { 0 };

	for (size_t i = 0; i < options->env.count; i++) {
		const char *entry = options->env.items[i];

		strlist_add(&names, xasprintf("%.*s", (int)strcspn(entry, "="), entry));
	}
	record_list(record, FIELD_LIST, "env", names.items, names.count);
	record_list(record, FIELD_LIST, "env_files", options->env_files.items,
		    options->env_files.count);
}

static void record_labels(struct buf *record, const struct options *options)
{
	record_list(record, FIELD_LABELS, "labels", options->audit.labels.items,
		    options->audit.labels.count);
}

static const char *search_path(const struct plan *plan)
{
	for (const char *const *entry = plan->environment.envp; *entry; entry++) {
		if (skip_prefix(*entry, "PATH="))
			return skip_prefix(*entry, "PATH=");
	}
	return NULL;
}

static void record_start(const struct run *run)
{
	const struct mount_set *mounts = &run->plan.mounts;
	autobuf struct buf record = { 0 };
	struct utsname host;

	record_begin(&record, "start", 0);
	record_number(&record, "version", AUDIT_VERSION);
	record_text(&record, "runsbx", RUNSBX_VERSION);
	record_text(&record, "sandbox", run->id);
	record_text(&record, "host", uname(&host) == 0 ? host.nodename : NULL);
	record_number(&record, "uid", getuid());
	record_text(&record, "folder", run->plan.workdir);
	record_text(&record, "home", home_folder());
	record_text(&record, "search_path", search_path(&run->plan));
	record_text(&record, "view", run->options->config.project_view ? "project" : "host");
	record_flag(&record, "read_only", run->options->config.read_only);
	record_flags(&record, run->options);
	record_variables(&record, run->options);
	record_text(&record, "import", run->options->import_tar ?: run->options->sync_tar);
	if (run->restore.wanted) {
		record_text(&record, "checkpoint", run->options->file);
		record_text(&record, "memory_of", run->restore.parent);
		record_flag(&record, "any_user", run->restore.parent || run->options->any_user);
	}
	record_labels(&record, run->options);
	record_send(&record);
	for (size_t i = 0; i < mounts->count; i++) {
		record_begin(&record, "mount", 0);
		record_text(&record, "path", mounts->items[i].destination);
		record_text(&record, "source", mounts->items[i].source);
		record_flag(&record, "read_only", mounts->items[i].read_only);
		record_send(&record);
	}
}

static void record_command(const struct run *run)
{
	autobuf struct buf record = { 0 };
	size_t count = 0;

	while (run->command[count])
		count++;
	record_begin(&record, "command", run->audit.job);
	record_list(&record, FIELD_LIST, "args", run->command, count);
	record_number(&record, "caller", (uint64_t)getpid());
	record_variables(&record, run->options);
	record_labels(&record, run->options);
	record_send(&record);
}

int audit_launch(struct run *run, struct buf *why)
{
	const struct audit_options *given = &run->options->audit;
	struct audit *audit = &run->audit;
	automessage struct control_message answer = { 0 };
	autoclose int file = take_fd(&audit->file);
	autoclose int key = take_fd(&audit->key);
	autobuf struct buf payload = { 0 };

	if (file < 0)
		return 0;

	const int err = child_start_writer(&audit->writer, run->streams.null_fd, why);
	if (err < 0)
		return err;
	buf_put_string(&payload, given->file);
	buf_put_string(&payload, given->key_file ?: "");
	buf_put_u64(&payload, given->limit ?: DEFAULT_AUDIT_LIMIT);
	if (control_send(audit->writer.socket, CONTROL_CONFIGURE, &payload, (int[]){ file, key },
			 key < 0 ? 1 : 2) < 0)
		(void)shutdown(audit->writer.socket, SHUT_WR);
	if (await_writer(audit, &answer) < 0)
		return explain(why, -EIO, "%s", audit->failure.data);

	const int own = audit_connect(audit, REPORTER_RUNSBX);
	if (own < 0)
		return no_connection(why);
	record_open(own, NULL);
	record_start(run);
	if (audit->job)
		record_command(run);
	return 0;
}

int audit_introduce(struct run *run, struct buf *why)
{
	if (!run->options->audit.file)
		return 0;

	autoclose int socket = audit_connect(&run->audit, REPORTER_SENTRY);
	const int err = socket < 0
				? socket
				: control_send(run->sentry.socket, CONTROL_AUDIT, NULL, &socket, 1);

	/* A sentry that has already left may have said why. */
	return err < 0 && err != -EPIPE ? no_connection(why) : 0;
}

void audit_hear(struct run *run)
{
	automessage struct control_message answer = { 0 };

	(void)await_writer(&run->audit, &answer);
	child_tell(&run->sentry, CONTROL_KILL, NULL);
}

bool audit_admit(struct run *run, struct control_message *request, int connection)
{
	struct audit *audit = &run->audit;
	autobuf struct buf payload = { 0 };

	if (!run->options->audit.file) {
		(void)control_send(connection, CONTROL_DONE, NULL, NULL, 0);
		return false;
	}

	autoclose int socket = connect_for(audit, REPORTER_EXEC, audit->last_job + 1);
	if (socket >= 0) {
		buf_put_u64(&payload, ++audit->last_job);
		buf_put_u64(&payload, run->options->audit.io_limit);
		(void)control_send(connection, CONTROL_AUDIT, &payload, &socket, 1);
		return false;
	}
	control_encode_failure(&payload, &(struct command_failure){
						 EXIT_RUNSBX_FAILED,
						 "the sandbox's audit log cannot take another "
						 "command; see runsbx wait, or raise ulimit -n" });
	(void)control_send(connection, CONTROL_FAILED, &payload, NULL, 0);
	return false;
}

static int take_ticket(struct run *run, const struct control_message *answer, struct buf *why)
{
	struct reader reader = reader_of(answer->payload.data, answer->payload.length);
	const uint64_t job = reader_u64(&reader), io_limit = reader_u64(&reader);

	if (reader_finish(&reader) < 0 || answer->fd_count != 1)
		return client_misunderstood(why);

	/* A standard descriptor that the caller has closed is to stay so. */
	const int socket = fcntl(answer->fds[0], F_DUPFD_CLOEXEC, STANDARD_STREAMS);
	if (socket < 0)
		return no_connection(why);
	record_open(socket, NULL);
	run->audit.job = job;
	audit_io_start(job, io_limit);
	record_command(run);
	return 0;
}

int audit_join(struct run *run, struct buf *why)
{
	const int64_t timeout = run->options->timeout_ns;
	automessage struct control_message answer = { 0 };
	autoclose int connection = client_connect(run->options->id, why);
	struct command_failure failure;

	if (connection < 0)
		return connection;
	(void)control_send(connection, CONTROL_AUDIT, NULL, NULL, 0);

	const int err =
		client_receive(connection, &answer, timeout ? monotonic_ns() + timeout : NEVER);
	if (err == -ETIMEDOUT)
		return err;
	if (err == 0 && answer.type == CONTROL_AUDIT)
		return take_ticket(run, &answer, why);
	if (err == 0 && answer.type == CONTROL_FAILED &&
	    control_decode_failure(&answer.payload, &failure) == 0)
		return explain(why, -EREMOTEIO, "%.*s", CONTROL_MAX_TEXT, failure.message);
	/* Of a sandbox that is gone, the command's own request will tell. */
	return 0;
}

static void record_request(int connection, const char *action, const char *list)
{
	autobuf struct buf record = { 0 };

	if (!record_is_on())
		return;
	record_begin(&record, "request", 0);
	record_text(&record, "action", action);
	record_text(&record, "list", list);
	record_number(&record, "caller", (uint64_t)MAX(state_peer(connection), 0));
	record_send(&record);
}

void audit_deletion(int connection)
{
	record_request(connection, "delete", NULL);
}

void audit_narrowing(int connection, const char *list)
{
	record_request(connection, "narrow", list);
}

void audit_result(struct run *run)
{
	const struct outcome *outcome = &run->outcome;
	autobuf struct buf record = { 0 };

	if (outcome_limit(outcome)) {
		record_begin(&record, "limit", run->audit.job);
		record_text(&record, "limit", outcome_limit(outcome));
		record_send(&record);
	}
	record_begin(&record, "result", run->audit.job);
	record_number(&record, "exit_code", (uint64_t)outcome_exit_status(outcome));
	if (outcome_signal(outcome))
		record_number(&record, "signal", (uint64_t)outcome_signal(outcome));
	record_number(&record, "wall_ms", outcome->wall_ms);
	if (outcome->reported) {
		record_number(&record, "cpu_ms", outcome->command.cpu_ms);
		record_number(&record, "peak_memory_bytes", outcome->command.peak_memory_bytes);
	}
	if (outcome->checkpointed)
		record_flag(&record, "checkpointed", true);
	record_text(&record, "failure", outcome->failure ? outcome->why.data : NULL);
	record_send(&record);
	if (run->options->audit.file)
		return;

	autoclose int socket = record_close();
	if (socket >= 0 && shutdown(socket, SHUT_WR) == 0)
		(void)poll_until(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1,
				 monotonic_ns() + PATIENCE_NS);
}

int audit_finish(struct run *run, struct buf *why)
{
	struct audit *audit = &run->audit;
	automessage struct control_message answer = { 0 };
	autoclose int own = record_close();
	int err = audit->writer.socket < 0 ? -EPIPE : -EREMOTEIO;

	if (audit->writer.pid <= 0)
		return 0;
	(void)control_send(audit->writer.socket, CONTROL_DONE, NULL, NULL, 0);
	while (err == -EREMOTEIO)
		err = await_writer(audit, &answer);
	if (err == 0)
		format_into(run->outcome.audit_hash, sizeof(run->outcome.audit_hash), "%s",
			    answer.payload.data ?: "");
	child_finish_alone(&audit->writer, GRACE_NS);
	return audit->failure.length ? explain(why, -EIO, "%s", audit->failure.data) : 0;
}

void audit_free(struct audit *audit)
{
	close_fd(&audit->file);
	close_fd(&audit->key);
	buf_free(&audit->failure);
}
