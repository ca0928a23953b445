/* runsbx cp: copies into a sandbox, out of one, or between two. */
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "fs/transfer.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/copy.h"
#include "tools/runsbx/export.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/snapshot.h"
#include "tools/runsbx/verbs.h"

struct side {
	int connection; /* -1 on the host */
	const char *path;
};

static void side_close(struct side *side)
{
	close_fd(&side->connection);
}
#define autoside __attribute__((cleanup(side_close)))

/* The colon of ID:PATH, or NULL. A host path with a colon is written ./a:b. */
static const char *find_colon(const char *word)
{
	const char *stop = word + strcspn(word, ":/");

	return *stop == ':' && stop != word && word[0] != '.' ? stop : NULL;
}

static int side_open(struct side *side, const char *word, struct buf *why)
{
	const char *colon = find_colon(word);

	side->path = colon ? colon + 1 : word;
	if (!*side->path)
		return explain(why, -EINVAL, "'%s' has no path; write one, as in ID:/tmp/x", word);
	if (!colon)
		return 0;

	autofree char *id = xasprintf("%.*s", (int)(colon - word), word);
	side->connection = client_connect(id, why);
	return MIN(side->connection, 0);
}

/* The sentry answers twice: when it takes `socket`, which this closes, and when it has all. */
static int begin_import(const struct side *to, int socket, const char *name, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autobuf struct buf payload = { 0 };
	autoclose int given = socket;

	buf_put_string(&payload, to->path);
	buf_put_string(&payload, name);
	return socket < 0 ? socket
			  : client_ask(to->connection, CONTROL_IMPORT, &payload, &given, 1, &answer,
				       why);
}

static int await_import(const struct side *to, struct buf *why)
{
	automessage struct control_message answer = { 0 };

	return client_await(to->connection, &answer, why);
}

static int from_host(const char *path, const struct side *to, bool quiet, struct buf *why)
{
	autofree char *name = copy_name_of(path);
	int ends[2];
	int err = transfer_pair(ends);

	if (err < 0)
		return explain(why, err, "cannot copy: %s; raise ulimit -n", strerror(-err));

	autoclose int ours = ends[0];
	err = begin_import(to, ends[1], name, why);
	if (err < 0)
		return err;
	err = copy_send_tree(take_fd(&ours), path, quiet, why);
	return err < 0 && why->length ? err : await_import(to, why);
}

/* The sentry holds the archive to --disk. Until it has a file, the host's memory is the bound. */
static int from_archive(const struct side *to, bool quiet, struct buf *why)
{
	struct sysinfo host = { 0 };
	pid_t loader = 0;

	(void)sysinfo(&host);

	const int socket = snapshot_start_loader(STDIN_FILENO, "standard input",
						 host.totalram * host.mem_unit / 2,
						 quiet ? -1 : STDERR_FILENO, &loader, why);
	int err = begin_import(to, socket, "", why);
	if (err == 0)
		err = await_import(to, why);
	if (err == 0)
		waitpid(loader, NULL, 0);
	return err;
}

static int from_sandbox(const struct side *from, const struct side *to, bool quiet, struct buf *why)
{
	autofree char *name = copy_name_of(from->path);
	autooutfile struct outfile file = OUTFILE_NONE;

	if (to->connection < 0 && !streq(to->path, "-"))
		return copy_out(from->connection, from->path, to->path, quiet, why);

	int err = to->connection < 0 ? outfile_open(&file, "-", why) : 0;
	autoclose int socket =
		err < 0 ? err : export_open(from->connection, EXPORT_TREE, from->path, why);
	if (socket < 0 || to->connection < 0)
		return socket < 0 ? socket : export_save(socket, &file, name, quiet, why);
	err = begin_import(to, take_fd(&socket), name, why);
	return err < 0 ? err : await_import(to, why);
}

static int copy(const char *source, const char *destination, bool quiet, struct buf *why)
{
	autoside struct side from = { .connection = -1 };
	autoside struct side to = { .connection = -1 };

	if (!find_colon(source) && !find_colon(destination))
		return explain(why, -EINVAL,
			       "neither path is in a sandbox; write one of them as ID:PATH");

	int err = side_open(&from, source, why);
	if (err == 0)
		err = side_open(&to, destination, why);
	if (err < 0)
		return err;
	if (from.connection >= 0)
		return from_sandbox(&from, &to, quiet, why);
	return streq(source, "-") ? from_archive(&to, quiet, why)
				  : from_host(source, &to, quiet, why);
}

int verb_cp(const struct options *options)
{
	autobuf struct buf why = { 0 };

	if (copy(options->operands[0], options->operands[1], options->quiet, &why) == 0)
		return EXIT_SUCCESS;
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}
