/*
 * runsbx-checkpoint save|load CHANNEL-FD LAYER-FD STATE-FD FILE-FD NAME KEY-FILE DISK MEMORY
 *
 * tools/runsbx/conduit.h says what passes on the channel. KEY-FILE is "" for none.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "tools/checkpoint/key.h"
#include "tools/checkpoint/sections.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"

#define ARGUMENT_COUNT 10

struct job {
	int channel, layer, state, file;
	const char *name;
	struct buf key;
	uint64_t disk_bytes, memory_bytes;
};

static int save(const struct job *job, struct buf *why)
{
	__attribute__((cleanup(writer_free))) struct chunk_writer writer = { 0 };
	automessage struct control_message description = { 0 };
	int err = writer_open(&writer, job->file, job->name, &job->key, why);

	if (err == 0)
		err = control_send(job->channel, CONTROL_ADMITTED, NULL, NULL, 0);
	if (err == 0)
		err = client_receive(job->channel, &description, INT64_MAX);
	if (err == 0)
		err = save_description(&writer, &description.payload);
	if (err == 0)
		err = save_layer(&writer, job->layer);
	return err < 0 ? err : save_state(&writer, job->state);
}

static int load(const struct job *job, struct buf *why)
{
	__attribute__((cleanup(chunks_free))) struct chunk_reader chunks = { 0 };
	autobuf struct buf description = { 0 };
	char byte;
	int err = chunks_open(&chunks, job->file, job->name, &job->key, why);

	if (err == 0)
		err = load_description(&chunks, &description);
	if (err == 0)
		err = control_send(job->channel, CONTROL_DESCRIBE, &description, NULL, 0);
	/* A copy, so that the sentry does not see this fail before runsbx can learn why. */
	if (err == 0)
		err = load_layer(&chunks, dup(job->layer), MIN(job->disk_bytes, job->memory_bytes));
	if (err == 0)
		err = load_state(&chunks, job->state, job->memory_bytes);
	/* Until this byte is taken, the state cannot end but in ECONNRESET. */
	if (err == 0 && recv(job->state, &byte, 1, MSG_DONTWAIT) == 1)
		close(job->state);
	return err;
}

static int work(char *const *args, struct buf *why)
{
	struct job job = {
		.channel = parse_index(args[1]),
		.layer = parse_index(args[2]),
		.state = parse_index(args[3]),
		.file = parse_index(args[4]),
		.name = args[5],
		.disk_bytes = strtoull(args[7], NULL, 10),
		.memory_bytes = strtoull(args[8], NULL, 10),
	};
	int err = *args[6] ? key_read(&job.key, args[6], why) : 0;

	if (err == 0)
		err = streq(args[0], "save") ? save(&job, why) : load(&job, why);
	key_free(&job.key);
	return err;
}

int main(int argc, char **argv)
{
	autobuf struct buf why = { 0 };
	autobuf struct buf failure = { 0 };

	if (argc != ARGUMENT_COUNT)
		fatal("this program is started by runsbx; run that instead");
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		fatal("cannot hide this process's memory: %m; allow prctl() where runsbx runs");
	(void)signal(SIGPIPE, SIG_IGN);
	/* A file size limit is to be reported like a full disk. */
	(void)signal(SIGXFSZ, SIG_IGN);

	const int err = work(argv + 1, &why);
	if (why.length)
		control_encode_failure(&failure,
				       &(struct command_failure){ EXIT_RUNSBX_FAILED, why.data });
	/* Where it has nothing to say, the other side has left. */
	(void)control_send(parse_index(argv[2]), why.length ? CONTROL_FAILED : CONTROL_DONE,
			   &failure, NULL, 0);
	return err < 0 ? EXIT_RUNSBX_FAILED : EXIT_SUCCESS;
}
