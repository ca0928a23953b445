#include "fs/content.h"

#include "platform/list.h"
#include "platform/packet.h"
#include "platform/procfs.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define MAX_CAPACITY 16384
#define CAPACITY_PER_OPEN_TABLE 16
/* Fewer are reopened faster than a keeper is woken. */
#define MIN_LOAN 4
#define KEEPER_STACK_SIZE 65536

struct content {
	struct list link;    /* in its vault's `contents`, or in `local` */
	struct vault *vault; /* NULL while it is in the sentry's own table */
	int fd;
};

/* Descriptors that a keeper is to send to the sentry. */
struct loan {
	int fds[PACKET_MAX_FDS];
	uint32_t count;
};

/*
 * A descriptor table, and the thread that keeps it. The keeper reads nothing of the sentry's but
 * `fds`: first the descriptors to keep, then, one for each post of `work`, those to close. A post
 * may instead be for a `loan`, which the sentry waits for.
 */
struct vault {
	struct list link, contents;
	size_t count;
	pthread_t keeper;
	pid_t tid;
	int table; /* its folder in /proc, which saves most of a walk there; or -1 */
	sem_t ready, work;
	_Atomic(const struct loan *) loan;
	size_t kept, queued;
	int fds[];
};

static struct list local, vaults;
/* The pair that loans come over. Every keeper has the second end. */
static int courier[2] = { -1, -1 };
static size_t local_count, open_tables, capacity = 256;

void content_init(uint64_t descriptor_limit)
{
	capacity = MIN(MAX(descriptor_limit * 2 / 5, 8), MAX_CAPACITY);
}

static bool take_own_table(const struct vault *vault)
{
	unsigned int next = (unsigned int)vault->fds[vault->kept - 1] + 1;

	if (close_range(next, ~0U, CLOSE_RANGE_UNSHARE) < 0)
		return false;
	next = 0;
	for (size_t i = 0; i < vault->kept; next = (unsigned int)vault->fds[i++] + 1) {
		if (next < (unsigned int)vault->fds[i])
			close_range(next, (unsigned int)vault->fds[i] - 1, 0);
	}
	return true;
}

static void *keep(void *argument)
{
	struct vault *vault = argument;
	bool keeping = take_own_table(vault);
	char byte = 0;

	vault->tid = keeping ? gettid() : 0;
	sem_post(&vault->ready);
	for (size_t closed = 0; keeping && closed < vault->kept - 1;) {
		while (sem_wait(&vault->work) < 0)
			;

		const struct loan *loan = atomic_exchange(&vault->loan, NULL);
		if (!loan) {
			close(vault->fds[closed++]);
			continue;
		}
		(void)packet_send(courier[1], (struct iovec){ &byte, 1 }, loan->fds, loan->count);
		sem_post(&vault->ready);
	}
	return NULL;
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static int start_keeper(struct vault *vault)
{
	pthread_attr_t attributes;

	sem_init(&vault->ready, 0, 0);
	sem_init(&vault->work, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, KEEPER_STACK_SIZE);
	int err = pthread_create(&vault->keeper, &attributes, keep, vault);
	pthread_attr_destroy(&attributes);
	if (err)
		return -ENOSPC;
	while (sem_wait(&vault->ready) < 0)
		;
	if (vault->tid)
		return 0;
	pthread_join(vault->keeper, NULL);
	return -ENOSPC;
}

const char *content_path(const struct content *content, char path[CONTENT_PATH_SIZE])
{
	if (content->vault)
		format_into(path, CONTENT_PATH_SIZE, "/proc/self/task/%d/fd/%d",
			    content->vault->tid, content->fd);
	else
		format_into(path, CONTENT_PATH_SIZE, "/proc/self/fd/%d", content->fd);
	return path;
}

/* Takes `content` off its list, and has its descriptor closed. */
static void release(struct content *content)
{
	struct vault *vault = take_ptr(&content->vault);

	list_remove(&content->link);
	if (!vault) {
		close(content->fd);
		local_count--;
		return;
	}
	vault->fds[vault->queued++] = content->fd;
	sem_post(&vault->work);
	if (--vault->count > 0)
		return;
	pthread_join(vault->keeper, NULL);
	list_remove(&vault->link);
	open_tables -= vault->table >= 0;
	close_fd(&vault->table);
	free(vault);
}

static void make_local(struct content *content, int fd)
{
	content->fd = fd;
	list_append(&local, &content->link);
	local_count++;
}

/* Empties a vault that is mostly empty, so that threads stay in proportion to files. */
static void absorb_sparse_vault(void)
{
	list_for_each(vault, &vaults, struct vault, link) {
		if (vault->count > capacity / 4)
			continue;
		for (size_t left = vault->count; left > 0; left--) {
			struct content *content =
				list_first(&vault->contents, struct content, link);
			int fd = content_open(content, O_PATH);

			if (fd < 0)
				return;
			release(content);
			make_local(content, fd);
		}
		return;
	}
}

/* Only while that takes a small part of the sentry's own table. */
static void open_table(struct vault *vault)
{
	char path[CONTENT_PATH_SIZE];

	format_into(path, sizeof(path), "self/task/%d/fd", vault->tid);
	vault->table = open_tables < capacity / CAPACITY_PER_OPEN_TABLE
			       ? openat(procfs_fd(), path, O_PATH | O_DIRECTORY | O_CLOEXEC)
			       : -1;
	open_tables += vault->table >= 0;
}

static int park_local(void)
{
	if (courier[0] < 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, courier) < 0)
		return -ENOSPC;
	absorb_sparse_vault();

	struct vault *vault = xcalloc(1, sizeof(*vault) + (local_count + 1) * sizeof(int));
	vault->fds[vault->kept++] = courier[1];
	list_for_each(content, &local, struct content, link)
		vault->fds[vault->kept++] = content->fd;
	qsort(vault->fds, vault->kept, sizeof(int), compare_fds);

	int err = start_keeper(vault);
	if (err < 0) {
		free(vault);
		return err;
	}
	list_for_each(content, &local, struct content, link) {
		release(content);
		content->vault = vault;
		list_append(&vault->contents, &content->link);
	}
	vault->count = vault->kept - 1;
	open_table(vault);
	list_append(&vaults, &vault->link);
	return 0;
}

int content_adopt(int fd, struct content **out)
{
	int err = local_count >= capacity ? park_local() : 0;

	if (err < 0) {
		close(fd);
		return err;
	}
	*out = xcalloc(1, sizeof(**out));
	make_local(*out, fd);
	return 0;
}

int content_new(struct content **out)
{
	int fd = check(memfd_create("runsbx", MFD_CLOEXEC));

	return fd < 0 ? fd : content_adopt(fd, out);
}

void content_free(struct content *content)
{
	if (!content)
		return;
	release(content);
	free(content);
}

/* Fills `path` for a parked memfd, and returns the folder that it starts from. */
static int locate(const struct content *content, char path[CONTENT_PATH_SIZE])
{
	if (content->vault->table < 0) {
		content_path(content, path);
		return AT_FDCWD;
	}
	format_into(path, CONTENT_PATH_SIZE, "%d", content->fd);
	return content->vault->table;
}

int content_open(const struct content *content, int flags)
{
	char path[CONTENT_PATH_SIZE];

	if (!content->vault)
		return procfs_reopen(content->fd, flags);
	return check(openat(locate(content, path), path, flags | O_CLOEXEC));
}

/* Fills those `fds` whose contents are in the vault of the first, as far as its keeper can. */
static void borrow(const struct content *const *contents, size_t count, int *fds)
{
	struct vault *vault = contents[0]->vault;
	struct loan loan = { .count = 0 };
	size_t places[PACKET_MAX_FDS];
	char byte;

	for (size_t i = 0; i < count && loan.count < PACKET_MAX_FDS; i++) {
		if (contents[i] && contents[i]->vault == vault && fds[i] < 0) {
			places[loan.count] = i;
			loan.fds[loan.count++] = contents[i]->fd;
		}
	}
	if (loan.count < MIN_LOAN)
		return;
	atomic_store(&vault->loan, &loan);
	sem_post(&vault->work);
	while (sem_wait(&vault->ready) < 0)
		;
	(void)packet_receive(courier[0], (struct iovec){ &byte, 1 }, loan.fds, &loan.count);
	for (uint32_t i = 0; i < loan.count; i++)
		fds[places[i]] = loan.fds[i];
}

int content_duplicate(const struct content *const *contents, size_t count, int *fds)
{
	for (size_t i = 0; i < count; i++) {
		if (!contents[i] || fds[i] >= 0)
			continue;
		if (contents[i]->vault)
			borrow(contents + i, count - i, fds + i);
		else
			fds[i] = fcntl(contents[i]->fd, F_DUPFD_CLOEXEC, 0);
		if (fds[i] < 0)
			fds[i] = content_open(contents[i], O_PATH);
		if (fds[i] < 0)
			return fds[i];
	}
	return 0;
}

int content_stat(const struct content *content, struct stat *st)
{
	char path[CONTENT_PATH_SIZE];

	if (!content->vault)
		return check(fstat(content->fd, st));
	return check(fstatat(locate(content, path), path, st, 0));
}

/* The kernel grants a lease only on a file that nobody else has open, or open for writing. */
int content_in_use(const struct content *content, bool writers_only)
{
	autoclose int probe = content_open(content, O_RDONLY);
	int err = probe < 0 ? probe
			    : check(fcntl(probe, F_SETLEASE, writers_only ? F_RDLCK : F_WRLCK));

	return err == -EAGAIN ? 1 : err;
}
