#include "fs/inotify.h"

#include "fs/handle.h"
#include "fs/inotify_queue.h"
#include "fs/inotify_tap.h"

#include <linux/magic.h>
#include <sys/inotify.h>

#define KEPT_BITS (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK)

/* Each instance takes a descriptor of the sentry's. Together they get this fraction at most. */
#define DESCRIPTOR_SHARE 32

#define FOLDER_CHECK_PERIOD (100 * NS_PER_MS)
#define FOLDERS_PER_CHECK 512

struct inotify {
	struct node node;
	struct handle handle;
	struct event_queue queue;
	struct list link;
	struct list watches;
	int last_number;
};

/* What inotify(7) calls a watch. */
struct mark {
	struct observer observer;
	struct hash_link link;
	struct list sibling; /* in its instance's `watches` */
	struct inotify *inotify;
	struct node *node;
	struct tap *tap;         /* observed in place of the node, if that is the host's */
	struct list folder_link; /* in `host_folders` */
	int number;
	uint32_t mask;
};

static struct list instances, host_folders;
static size_t instance_count;
static struct hash_table marks;

static uint64_t mark_hash(const struct inotify *inotify, int number)
{
	return hash_number((uint64_t)number, (uintptr_t)inotify);
}

static void mark_free(struct mark *mark)
{
	list_remove(&mark->observer.link);
	list_remove(&mark->sibling);
	list_remove(&mark->folder_link);
	hash_remove(&marks, &mark->link);
	if (mark->tap)
		tap_release(mark->tap);
	mark->node->descriptor_refs--;
	node_put(mark->node);
	free(mark);
}

static void mark_end(struct mark *mark)
{
	event_queue_add(&mark->inotify->queue, mark->number, IN_IGNORED, 0, NULL);
	mark_free(mark);
}

static void report(struct mark *mark, uint32_t mask, const char *name, uint32_t cookie)
{
	bool wanted = mask & (IN_UNMOUNT | (mark->mask & IN_ALL_EVENTS));

	if (wanted)
		event_queue_add(&mark->inotify->queue, mark->number, mask, cookie, name);
	if (mask & (IN_DELETE_SELF | IN_IGNORED) || (wanted && mark->mask & IN_ONESHOT))
		mark_end(mark);
}

static void on_host_event(struct observer *observer, uint32_t mask, struct node *subject,
			  const char *name, uint32_t cookie)
{
	struct mark *mark = container_of(observer, struct mark, observer);

	/* That may have been its last link. Then this makes the sentry let go of the host's file.
	 */
	if (!name && mask & IN_ATTRIB) {
		autonode struct node *node = node_get(mark->node);

		node_refresh(node);
	}
	if (!name || !node_name_hidden(mark->node, name))
		report(mark, mask, name, cookie);
}

/* The host says nothing of a folder's removal while the sentry has it open, so they are asked. */
static void check_host_folders(struct timer *timer)
{
	struct list present = { 0 }, removed = { 0 };
	struct mark *mark;

	for (int i = 0; i < FOLDERS_PER_CHECK && !list_empty(&host_folders); i++) {
		mark = list_first(&host_folders, struct mark, folder_link);
		node_refresh(mark->node);
		list_remove(&mark->folder_link);
		list_append(mark->node->attr.nlink > 0 ? &present : &removed, &mark->folder_link);
	}
	/* What happened inside them comes first. */
	tap_drain();
	list_for_each(gone, &removed, struct mark, folder_link)
		report(gone, IN_DELETE_SELF, NULL, 0);
	while ((mark = list_first(&present, struct mark, folder_link))) {
		list_remove(&mark->folder_link);
		list_append(&host_folders, &mark->folder_link);
	}
	if (!list_empty(&host_folders))
		timer_start(timer, monotonic_ns() + FOLDER_CHECK_PERIOD);
}

static void add_host_folder(struct mark *mark)
{
	static struct timer timer = { .fire = check_host_folders };

	list_append(&host_folders, &mark->folder_link);
	if (!timer_pending(&timer))
		timer_start(&timer, monotonic_ns() + FOLDER_CHECK_PERIOD);
}

static void on_vfs_event(struct observer *observer, uint32_t mask, struct node *subject,
			 const char *name, uint32_t cookie)
{
	struct mark *mark = container_of(observer, struct mark, observer);

	/* The ways in which an open file comes into a watch's view. */
	if (mask & (IN_OPEN | IN_CREATE | IN_MOVED_TO))
		tap_file(subject, mark->mask);
	if (mask & IN_DELETE_SELF && tap_defer_deletion(subject))
		return;
	if (mark->mask & IN_EXCL_UNLINK && subject->unlinked && mask & (IN_OPEN | TAP_FILE_EVENTS))
		return;
	report(mark, mask, name, cookie);
}

static void on_overflow(void)
{
	list_for_each(inotify, &instances, struct inotify, link) {
		if (!list_empty(&inotify->watches))
			event_queue_overflow(&inotify->queue);
	}
}

static struct mark *mark_among(const struct list *observers, const struct inotify *inotify)
{
	list_for_each(observer, observers, struct observer, link) {
		struct mark *mark = container_of(observer, struct mark, observer);

		if ((observer->event == on_vfs_event || observer->event == on_host_event) &&
		    mark->inotify == inotify)
			return mark;
	}
	return NULL;
}

static struct mark *mark_new(struct inotify *inotify, struct node *node, struct tap *tap)
{
	struct mark *mark = xcalloc(1, sizeof(*mark));

	mark->observer.event = tap ? on_host_event : on_vfs_event;
	mark->inotify = inotify;
	mark->node = node_get(node);
	mark->tap = tap;
	mark->number = ++inotify->last_number;
	node->descriptor_refs++;
	list_append(tap ? tap_observers(tap) : &node->observers, &mark->observer.link);
	list_append(&inotify->watches, &mark->sibling);
	hash_insert(&marks, &mark->link, mark_hash(inotify, mark->number));
	if (tap && S_ISDIR(node->attr.mode))
		add_host_folder(mark);
	return mark;
}

static void tap_child(struct node *child, void *mark)
{
	tap_file(child, ((const struct mark *)mark)->mask);
}

static void tap_open_files(struct mark *mark)
{
	struct node *node = mark->node;

	tap_file(node, mark->mask);
	if (node->ops->visit_children && mark->mask & TAP_FILE_EVENTS)
		node->ops->visit_children(node, tap_child, mark);
}

int inotify_watch(struct inotify *inotify, struct node *node, uint32_t mask)
{
	/* What it takes to learn of a host node's end, whatever the guest asks for. */
	uint32_t end_events = IN_DELETE_SELF | (S_ISDIR(node->attr.mode) ? 0 : IN_ATTRIB);
	struct tap *tap = NULL;
	int err = tap_start(on_overflow);

	if (err == 0 && node->ops->watch_host)
		err = tap_host(node, mask | end_events, &tap);
	if (err < 0)
		return err;

	struct mark *mark = mark_among(tap ? tap_observers(tap) : &node->observers, inotify);
	if (mark && mask & IN_MASK_CREATE)
		return -EEXIST;
	if (!mark && (marks.count >= INOTIFY_MAX_WATCHES || inotify->last_number == INT_MAX)) {
		if (tap)
			tap_release(tap);
		return -ENOSPC;
	}
	if (!mark)
		mark = mark_new(inotify, node, tap);
	mark->mask = (mask & IN_MASK_ADD ? mark->mask : 0) | (mask & KEPT_BITS);
	if (!tap)
		tap_open_files(mark);
	return mark->number;
}

int inotify_unwatch(struct inotify *inotify, int number)
{
	hash_for_each_match(mark, &marks, mark_hash(inotify, number), struct mark, link) {
		if (mark->inotify == inotify && mark->number == number) {
			mark_end(mark);
			return 0;
		}
	}
	return -EINVAL;
}

static void on_hang_up(struct event_queue *queue)
{
	struct inotify *inotify = container_of(queue, struct inotify, queue);

	list_for_each(mark, &inotify->watches, struct mark, sibling)
		mark_free(mark);
	event_queue_close(queue);
	handle_unregister(&inotify->handle);
	handle_let_go(&inotify->handle);
	list_remove(&inotify->link);
	instance_count--;
	node_put(&inotify->node);
}

static bool at_instance_limit(void)
{
	size_t limit = MIN(INOTIFY_MAX_INSTANCES, (size_t)getdtablesize() / DESCRIPTOR_SHARE);

	if (instance_count < limit)
		return false;
	list_for_each(inotify, &instances, struct inotify, link)
		event_queue_check(&inotify->queue);
	return instance_count >= limit;
}

static const struct node_ops instance_ops;

static struct inotify *instance_new(const struct cred *cred)
{
	static struct mount mount = { .type = "anon_inodefs",
				      .magic = ANON_INODE_FS_MAGIC,
				      .anonymous = true };
	struct inotify *inotify = node_new(sizeof(*inotify), &instance_ops, &mount, 0600);

	if (!mount.dev)
		mount.dev = mount_new_dev();
	inotify->node.attr.uid = cred->uid.fs;
	inotify->node.attr.gid = cred->gid.fs;
	node_place(&inotify->node, NULL, "anon_inode:inotify");
	inotify->handle.lockable = true;
	inotify->queue.hung_up = on_hang_up;
	return inotify;
}

int inotify_open(const struct cred *cred, bool nonblocking)
{
	struct stat st;

	if (at_instance_limit())
		return -EMFILE;

	struct inotify *inotify = instance_new(cred);
	int fd = event_queue_open(&inotify->queue, nonblocking);
	if (fd >= 0 && fstat(fd, &st) < 0) {
		event_queue_close(&inotify->queue);
		close_fd(&fd);
	}
	if (fd < 0) {
		node_put(&inotify->node);
		return -ENFILE;
	}
	inotify->node.attr.ino = st.st_ino;
	handle_register(&inotify->handle, &inotify->node, &st);
	list_append(&instances, &inotify->link);
	instance_count++;
	return fd;
}

int inotify_of_fd(const struct actor *actor, int fd, struct inotify **out)
{
	autonode struct node *node = NULL;
	int err = node_of_open_fd(actor, fd, &node);

	if (err < 0)
		return err;
	*out = inotify_of_node(node);
	return *out ? 0 : -EINVAL;
}

struct inotify *inotify_of_node(struct node *node)
{
	return node->ops == &instance_ops ? container_of(node, struct inotify, node) : NULL;
}

int inotify_visit(struct inotify *inotify,
		  int (*visit)(int number, uint32_t mask, struct node *node, void *context),
		  void *context)
{
	list_for_each(mark, &inotify->watches, struct mark, sibling) {
		const int err = visit(mark->number, mark->mask, mark->node, context);

		if (err < 0)
			return err;
	}
	return 0;
}

int inotify_last_number(const struct inotify *inotify)
{
	return inotify->last_number;
}

void inotify_skip_numbers(struct inotify *inotify, int last)
{
	inotify->last_number = MAX(inotify->last_number, last);
}

void inotify_copy_backlog(const struct inotify *inotify, struct buf *events)
{
	event_queue_copy_backlog(&inotify->queue, events);
}

void inotify_post(struct inotify *inotify, int number, uint32_t mask, uint32_t cookie,
		  const char *name)
{
	event_queue_add(&inotify->queue, number, mask, cookie, name);
}
