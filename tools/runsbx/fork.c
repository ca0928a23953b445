/*
 * runsbx fork: a new sandbox with another's flags and a copy of its files, and with --memory of its
 * processes. They go straight from the one sentry to the other.
 */
#include "tools/runsbx/fork.h"

#include <sys/mman.h>

#include "tools/runsbx/client.h"
#include "tools/runsbx/export.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/verbs.h"

/*
 * The environment goes as it came out, since the caller's may differ by now. Another user's
 * HOME and USER come from that user's entry.
 */
static bool is_inherited(const struct run *run, const char *variable)
{
	const struct environment *environment = &run->plan.environment;

	if (!run->options->user && run->plan.config.rootfs.kind == ROOTFS_HOST)
		return true;
	return (environment->sets_home || !skip_prefix(variable, "HOME=")) &&
	       (environment->sets_user || !skip_prefix(variable, "USER="));
}

static void describe(const struct run *run, struct buf *out)
{
	autofree char *folder = getcwd(NULL, 0);
	autofree char *workdir = xasprintf("--workdir=%s", run->plan.workdir);
	autobuf struct buf config = { 0 };

	control_encode_config(&config, &run->plan.config);
	buf_put_u64(out, config.length);
	buf_append(out, config.data, config.length);
	buf_put_u64(out, run->audit.identity.device);
	buf_put_u64(out, run->audit.identity.inode);
	buf_put_string(out, folder ? folder : "/");
	for (size_t i = 0; i < run->options->heritage.count; i++)
		buf_put_string(out, run->options->heritage.items[i]);
	if (run->egress.narrowing) {
		autofree char *flag = xasprintf("--narrow-net=%s", run->egress.narrowing);

		buf_put_string(out, flag);
	}
	if (run->options->workdir)
		buf_put_string(out, workdir);
	for (const char *const *variable = run->plan.environment.envp; *variable; variable++) {
		autofree char *flag = xasprintf("--env=%s", *variable);

		if (is_inherited(run, *variable))
			buf_put_string(out, flag);
	}
}

/* It goes as a file, since the answer must fit the socket whether or not anybody reads it. */
bool fork_describe(struct run *run, struct control_message *request, int connection)
{
	autoclose int fd = memfd_create("runsbx", MFD_CLOEXEC);
	autobuf struct buf flags = { 0 };

	describe(run, &flags);
	if (fd >= 0 && write_all(fd, flags.data, flags.length) == 0 && lseek(fd, 0, SEEK_SET) == 0)
		(void)control_send(connection, CONTROL_DONE, NULL, &fd, 1);
	return false;
}

struct parent {
	/* The rest points into `description`. */
	struct buf description, words;
	struct sandbox_config config;
	struct options options;
};

static void parent_free(struct parent *parent)
{
	options_free(&parent->options);
	sandbox_config_free(&parent->config);
	buf_free(&parent->words);
	buf_free(&parent->description);
}

static int ask_description(const char *id, struct buf *description, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autoclose int connection = client_connect(id, why);
	int err = connection < 0
			  ? connection
			  : client_ask(connection, CONTROL_DESCRIBE, NULL, NULL, 0, &answer, why);

	if (err == 0 && (answer.fd_count != 1 ||
			 buf_read_all(description, answer.fds[0], CONTROL_MAX_PAYLOAD) < 0))
		return client_misunderstood(why);
	return err;
}

/* Relative paths among the flags are to mean what they meant. */
static int inherit(struct parent *parent, const char *id, struct buf *why)
{
	int err = ask_description(id, &parent->description, why);
	if (err < 0)
		return err;

	struct reader reader = reader_of(parent->description.data, parent->description.length);
	const size_t length = reader_u64(&reader);
	const struct buf config = { .data = (char *)reader_bytes(&reader, length),
				    .length = length };
	const uint64_t log_device = reader_u64(&reader), log_inode = reader_u64(&reader);
	const char *folder = reader_string(&reader);
	while (reader.left && !reader.failed)
		buf_append(&parent->words, &(const char *){ reader_string(&reader) },
			   sizeof(char *));
	buf_append(&parent->words, &(const char *){ NULL }, sizeof(char *));
	if (reader.failed || control_decode_config(&config, &parent->config) < 0)
		return client_misunderstood(why);
	/* If it is gone, fork_hold_to_parent() refuses what has changed its meaning. */
	if (chdir(folder) < 0 && chdir("/") < 0)
		return explain(why, last_error(), "cannot enter '/': %s", strerror(errno));
	err = options_parse(&parent->options, (char *const *)parent->words.data, why);
	if (err < 0)
		return err;
	if (*parent->options.operands)
		return client_misunderstood(why);
	return audit_check_fork(&parent->options, (struct log_identity){ log_device, log_inode },
				why);
}

int fork_hold_to_parent(struct sandbox_config *config, const struct sandbox_config *parent,
			struct buf *why)
{
	if (config->rootfs.kind != parent->rootfs.kind ||
	    (config->rootfs.path && !streq(config->rootfs.path, parent->rootfs.path)))
		return explain(why, -ESTALE,
			       "--rootfs no longer names the parent's image; put that back, or use "
			       "runsbx tar and --import-tar");
	for (uint32_t i = 0; i < MIN(config->mount_count, parent->mount_count); i++) {
		const struct mount_spec *now = &config->mounts[i], *then = &parent->mounts[i];

		if (!streq(now->source, then->source) ||
		    !streq(now->destination, then->destination))
			return explain(
				why, -ESTALE,
				"the parent shares '%s', but that flag now leads to '%s'; put "
				"it back, or use runsbx tar and --import-tar",
				then->source, now->source);
	}
	config->rules = parent->rules;
	config->rule_count = parent->rule_count;
	return 0;
}

static void override(struct options *options, const struct options *given)
{
	options->detach = given->detach;
	options->quiet |= given->quiet;
	memcpy(options->detached, given->detached, sizeof(options->detached));
	for (size_t i = 0; i < given->audit.labels.count; i++)
		(void)add_label(options, given->audit.labels.items[i]);
	if (given->timeout_ns) {
		options->timeout_ns = given->timeout_ns;
		options->limit_texts[LIMIT_TIMEOUT] = given->limit_texts[LIMIT_TIMEOUT];
	}
	if (given->idle_timeout_ns) {
		options->idle_timeout_ns = given->idle_timeout_ns;
		options->idle_timeout_text = given->idle_timeout_text;
	}
}

static int ask_files(const char *id, struct buf *why)
{
	autoclose int connection = client_connect(id, why);

	return connection < 0 ? connection : export_open(connection, EXPORT_FOR_FORK, NULL, why);
}

int verb_fork(const struct options *options)
{
	__attribute__((cleanup(parent_free))) struct parent parent = { 0 };
	autobuf struct buf why = { 0 };
	const char *id = options->operands[0];
	const int err = inherit(&parent, id, &why);
	const int layer = err < 0 || options->with_memory ? -1 : ask_files(id, &why);

	if (err < 0 || (layer < 0 && !options->with_memory)) {
		complain(why.data);
		return EXIT_RUNSBX_FAILED;
	}
	override(&parent.options, options);

	autorun struct run run = RUN_INIT(&parent.options);
	run.id = options->operands[1];
	run.snapshot.layer = layer;
	run.snapshot.parent = &parent.config;
	run.restore.wanted = options->with_memory;
	run.restore.parent = id;
	return run_sandbox(&run);
}
