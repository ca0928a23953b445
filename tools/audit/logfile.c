#include "tools/audit/logfile.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "tools/runsbx/audit_writer.h"
#include "tools/runsbx/message.h"

/* A `start` record, whose flags are bounded by those of a command line and its policies. */
#define MAX_FIRST_LINE (64u << 20)

static int cannot_write(const struct logfile *log, int err, struct buf *why)
{
	if (err == -EINTR)
		return explain(why, err,
			       "the audit log %s took nothing for %d seconds, so the sandbox was "
			       "stopped; see what reads or locks it",
			       log->name, AUDIT_PATIENCE_SECONDS);
	return explain(
		why, err,
		"cannot write the audit log %s: %s; the sandbox was stopped, so make room or "
		"give --audit another file",
		log->name, strerror(-err));
}

/* Lines under a second key would leave a log that neither key verifies. */
static bool begins_with_our_key(const struct logfile *log)
{
	autobuf struct buf head = { 0 };
	const char *end = NULL;
	struct seal seal;

	while (!end && head.length < MAX_FIRST_LINE) {
		char chunk[1 << 16];
		const ssize_t got = pread(log->fd, chunk, sizeof(chunk), (off_t)head.length);

		if (got <= 0)
			return false;
		buf_append(&head, chunk, (size_t)got);
		end = memchr(head.data + head.length - got, '\n', (size_t)got);
	}

	const size_t size = end ? (size_t)(end - head.data) : 0;
	return seal_parse(head.data, size, &seal) == 0 &&
	       chain_is_continued_by(&log->chain, head.data, size, &seal);
}

static int find_end(struct logfile *log, struct buf *why)
{
	char tail[SEAL_MAX_SIZE];
	struct seal seal;
	struct stat st;

	if (fstat(log->fd, &st) < 0)
		return cannot_write(log, last_error(), why);
	if (st.st_size == log->known_end && st.st_nlink > 0)
		return 0;
	if (st.st_nlink == 0 || st.st_size < log->known_end)
		return explain(why, -ESTALE,
			       "the audit log %s was cut or removed, so the sandbox was stopped; "
			       "leave it alone while one runs",
			       log->name);
	log->known_end = st.st_size;
	if (st.st_size == 0)
		return 0;

	const size_t size = MIN((size_t)st.st_size, sizeof(tail));
	if (pread(log->fd, tail, size, st.st_size - (off_t)size) != (ssize_t)size ||
	    tail[size - 1] != '\n' || seal_parse(tail, size - 1, &seal) < 0)
		return explain(why, -EBADMSG,
			       "%s does not end as an audit log does; move it, or give --audit "
			       "another file",
			       log->name);
	if (seal.keyed != log->chain.last.keyed)
		return explain(why, -EINVAL,
			       "the audit log %s was begun %s --audit-key; do the same, or give "
			       "--audit another file",
			       log->name, seal.keyed ? "with" : "without");
	if (seal.keyed && log->chain.last.seq == 0 && !begins_with_our_key(log))
		return explain(why, -EKEYREJECTED,
			       "the audit log %s was begun with another --audit-key; give that "
			       "one, or give --audit another file",
			       log->name);
	log->chain.last = seal;
	return 0;
}

/* The alarm bounds each wait, so a slow reader that keeps reading is waited for. */
static int write_lines(struct logfile *log, const struct buf *lines, struct buf *why)
{
	for (size_t done = 0; done < lines->length;) {
		alarm(AUDIT_PATIENCE_SECONDS);

		const ssize_t written =
			check_long(write(log->fd, lines->data + done, lines->length - done));
		if (written >= 0) {
			done += (size_t)written;
			continue;
		}

		const char *last = memrchr(lines->data, '\n', done);
		const off_t whole = last ? last + 1 - lines->data : 0;
		if (log->is_regular && ftruncate(log->fd, log->known_end + whole) < 0)
			return cannot_write(log, last_error(), why);
		return cannot_write(log, (int)written, why);
	}
	log->known_end += (off_t)lines->length;
	log->written += lines->length;
	return 0;
}

static int append_locked(struct logfile *log, const struct buf *bodies, struct buf *why)
{
	autobuf struct buf lines = { 0 };
	const int err = log->is_regular ? find_end(log, why) : 0;

	if (err < 0)
		return err;
	for (size_t at = 0; at < bodies->length;) {
		const size_t size = strcspn(bodies->data + at, "\n");

		chain_append(&log->chain, bodies->data + at, size, &lines);
		at += size + 1;
	}
	return write_lines(log, &lines, why);
}

int logfile_append(struct logfile *log, const struct buf *bodies, struct buf *why)
{
	alarm(AUDIT_PATIENCE_SECONDS);

	/* A file system without locks still takes a log, from one writer at a time. */
	const bool stalled = log->is_regular && flock(log->fd, LOCK_EX) < 0 && errno == EINTR;
	const int err = stalled ? cannot_write(log, -EINTR, why) : append_locked(log, bodies, why);

	alarm(0);
	if (log->is_regular)
		(void)flock(log->fd, LOCK_UN);
	return err;
}

static void on_alarm(int signal)
{
}

int logfile_open(struct logfile *log, int fd, const char *name, int key_fd, const char *key_file,
		 struct buf *why)
{
	struct stat st;

	*log = (struct logfile){
		.name = name,
		.fd = fd,
		.is_regular = fstat(fd, &st) == 0 && S_ISREG(st.st_mode),
		.known_end = -1,
	};
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);

	const int err = chain_init(&log->chain, key_fd, key_file, why);
	return err < 0 ? err : logfile_append(log, &(struct buf){ 0 }, why);
}

int logfile_sync(struct logfile *log, struct buf *why)
{
	if (log->is_regular && fdatasync(log->fd) < 0 && errno != EINVAL)
		return cannot_write(log, last_error(), why);
	return 0;
}
