#include "fs/handle.h"

#include "fs/foreign.h"
#include "fs/view.h"
#include "platform/procfs.h"

#include <dirent.h>
#include <fcntl.h>

/* A descriptor that moves to another number during a census can be missed once. */
#define MISSES_TO_LET_GO 2
#define MIN_HOLDS_PER_CENSUS 2048
#define MAX_HELD (1 << 20)

static struct hash_table by_inode;
static struct list held;
static size_t held_count, new_holds, holds_per_census = MIN_HOLDS_PER_CENSUS, descriptors_seen;
static bool census_incomplete;
static unsigned int sighting_round;

struct handle *handle_find(dev_t dev, ino_t ino)
{
	hash_for_each_match(handle, &by_inode, hash_number(ino, dev), struct handle, link) {
		if (handle->dev == dev && handle->ino == ino)
			return handle;
	}
	return NULL;
}

void handle_unregister(struct handle *handle)
{
	if (!handle->registered)
		return;
	view_withdraw_handle(handle);
	hash_remove(&by_inode, &handle->link);
	handle->registered = false;
}

void handle_register(struct handle *handle, struct node *node, const struct stat *st)
{
	struct handle *earlier = handle_find(st->st_dev, st->st_ino);

	handle->node = node;
	if (earlier == handle)
		return;
	if (earlier)
		handle_unregister(earlier);
	handle_unregister(handle);
	handle->dev = st->st_dev;
	handle->ino = st->st_ino;
	handle->registered = true;
	hash_insert(&by_inode, &handle->link, hash_number(handle->ino, handle->dev));
}

bool handle_was_sighted(const struct handle *handle)
{
	return handle->sighting == sighting_round;
}

void handle_sight(struct handle *handle)
{
	handle->sighting = sighting_round;
}

void handle_forget_sightings(void)
{
	sighting_round++;
}

void handle_hold(struct handle *handle)
{
	handle_sight(handle);
	handle->misses = 0;
	view_publish_handle(handle);
	if (list_linked(&handle->held_link))
		return;
	list_append(&held, &handle->held_link);
	node_get(handle->node);
	handle->node->descriptor_refs += handle->kind == HANDLE_DATA;
	held_count++;
	new_holds++;
}

void handle_let_go(struct handle *handle)
{
	struct node *node = handle->node;

	if (!list_linked(&handle->held_link))
		return;
	list_remove(&handle->held_link);
	held_count--;
	node->descriptor_refs -= handle->kind == HANDLE_DATA;
	if (handle->release) {
		handle_unregister(handle);
		handle->release(handle);
	}
	node_put(node);
}

static void free_handle(struct handle *handle)
{
	free(handle);
}

struct handle *handle_new_for(struct node *node, const struct stat *st, bool lockable)
{
	struct handle *handle = handle_find(st->st_dev, st->st_ino);

	if (!handle || handle->node != node) {
		handle = xcalloc(1, sizeof(*handle));
		handle->lockable = lockable;
		handle->release = free_handle;
		handle_register(handle, node, st);
	}
	handle_hold(handle);
	return handle;
}

int handle_new(struct node *node, int fd, bool lockable)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return last_error();
	handle_new_for(node, &st, lockable);
	return 0;
}

int node_of_fd(const struct actor *actor, int fd, struct node **node, struct handle **handle)
{
	struct stat st;
	int err = procfs_stat_fd(actor->tid, fd, &st);

	if (err < 0)
		return err;
	struct handle *found = handle_find(st.st_dev, st.st_ino);
	if (found) {
		*node = node_get(found->node);
		found->misses = 0;
		view_publish_handle(found);
	} else if (handle_table_full()) {
		return -ENFILE;
	} else {
		*node = foreign_node_new(actor, &st);
		found = handle_new_for(*node, &st, S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
	}
	if ((*node)->ops->seen)
		(*node)->ops->seen(*node, actor, fd, &st);
	if (handle)
		*handle = found;
	return 0;
}

int node_of_open_fd(const struct actor *actor, int fd, struct node **node)
{
	autonode struct node *found = NULL;
	struct handle *handle;
	int err = node_of_fd(actor, fd, &found, &handle);

	if (err < 0)
		return err;
	if (handle->kind == HANDLE_PATH)
		return -EBADF;
	*node = take_ptr(&found);
	return 0;
}

bool handle_table_full(void)
{
	return held_count >= MAX_HELD;
}

bool handle_census_due(void)
{
	return new_holds >= holds_per_census;
}

static void count_descriptor(pid_t tid, int dir, const char *name)
{
	struct stat st;

	if (name[0] == '.' || fstatat(dir, name, &st, 0) < 0)
		return;
	descriptors_seen++;

	struct handle *handle = handle_find(st.st_dev, st.st_ino);
	if (!handle)
		return;
	handle_hold(handle);
	if (handle->counted)
		handle->counted(handle, tid, parse_index(name));
}

void handle_census_visit(pid_t tid)
{
	char path[32];
	_Alignas(struct dirent64) char entries[8192];

	format_into(path, sizeof(path), "%d/fd", tid);
	autoclose int dir = check(openat(procfs_fd(), path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	if (dir < 0) {
		census_incomplete |= dir == -EMFILE || dir == -ENFILE || dir == -ENOMEM;
		return;
	}
	for (ssize_t length; (length = getdents64(dir, entries, sizeof(entries))) > 0;) {
		for (ssize_t at = 0; at < length;) {
			const struct dirent64 *entry = (const void *)(entries + at);

			count_descriptor(tid, dir, entry->d_name);
			at += entry->d_reclen;
		}
	}
}

void handle_census_abandon(void)
{
	descriptors_seen = 0;
	census_incomplete = false;
}

void handle_census_end(void)
{
	struct list unvisited = { 0 };

	/* One at a time off a list of their own, since letting go of one can let go of others. */
	list_for_each(handle, &held, struct handle, held_link) {
		if (census_incomplete || handle->misses++ < MISSES_TO_LET_GO)
			continue;
		list_remove(&handle->held_link);
		list_append(&unvisited, &handle->held_link);
	}
	for (struct handle *handle; (handle = list_first(&unvisited, struct handle, held_link));)
		handle_let_go(handle);

	/* So that each hold pays for a bounded part of the next census. */
	holds_per_census = MIN(MAX(MIN_HOLDS_PER_CENSUS, 2 * descriptors_seen), MAX_HELD / 8);
	new_holds = descriptors_seen = 0;
	census_incomplete = false;
}
