#include "fs/inotify_tap.h"

#include "fs/content.h"
#include "platform/hash.h"
#include "platform/loop.h"

#include <sys/ioctl.h>

/* They count against the host's limit for the user, which other programs need too. */
#define MAX_TAPS 32768

/* More than one, so that idle taps go faster than new ones come. */
#define CHECKS_PER_NEW_TAP 2

/* Keeps the host's cookies apart from the VFS's, which count up from 1. */
#define HOST_COOKIE_BIT 0x80000000U

struct tap {
	struct hash_link link;
	int number; /* the host's watch descriptor */
	/* On a memfd. It holds no reference: the node frees it. */
	struct node *file;
	uint32_t mask;
	bool own_close; /* is in the host's queue */
	struct list file_link;
	/* On a host node. */
	struct list observers;
};

static struct watch host = { .fd = -1 };
static void (*on_overflow)(void);
static struct hash_table by_number;
static struct list file_taps;
static bool muted;

static struct tap *tap_find(int number)
{
	return hash_first_match(&by_number, (uint64_t)number, offsetof(struct tap, link));
}

/* The tap for the inode at `path`, which is made if need be. */
static int tap_path(const char *path, uint32_t mask, struct tap **out)
{
	int number = check(inotify_add_watch(host.fd, path, mask | IN_MASK_ADD));

	if (number < 0)
		return number;
	*out = tap_find(number);
	if (*out)
		return 0;
	if (by_number.count >= MAX_TAPS) {
		inotify_rm_watch(host.fd, number);
		return -ENOSPC;
	}
	*out = xcalloc(1, sizeof(**out));
	(*out)->number = number;
	hash_insert(&by_number, &(*out)->link, (uint64_t)number);
	return 0;
}

void tap_free(struct tap *tap)
{
	if (!tap)
		return;
	/* This fails harmlessly if the host has dropped it: numbers are not used again soon. */
	inotify_rm_watch(host.fd, tap->number);
	hash_remove(&by_number, &tap->link);
	list_remove(&tap->file_link);
	if (tap->file)
		tap->file->tap = NULL;
	free(tap);
}

static const struct content *open_content(struct node *node)
{
	return node->ops->open_content ? node->ops->open_content(node) : NULL;
}

static bool is_observed(const struct node *file)
{
	return !list_empty(&file->observers) ||
	       (file->parent && !list_empty(&file->parent->observers));
}

static void drop_idle_taps(void)
{
	for (int i = 0; i < CHECKS_PER_NEW_TAP && !list_empty(&file_taps); i++) {
		struct tap *tap = list_first(&file_taps, struct tap, file_link);

		/* An unlinked file's tap goes with its last close. */
		if (tap->file->attr.nlink > 0 && !open_content(tap->file)) {
			tap_free(tap);
		} else {
			list_remove(&tap->file_link);
			list_append(&file_taps, &tap->file_link);
		}
	}
}

static int tap_content(struct node *file, const struct content *content, uint32_t mask)
{
	char path[CONTENT_PATH_SIZE];
	struct tap *tap = file->tap;

	if (tap && (tap->mask & mask) == mask)
		return 0;
	if (!tap)
		drop_idle_taps();

	int err = tap_path(content_path(content, path), mask, &tap);
	if (err < 0)
		return err;
	if (!tap->file)
		list_append(&file_taps, &tap->file_link);
	tap->mask |= mask;
	tap->file = file;
	file->tap = tap;
	return 0;
}

void tap_file(struct node *node, uint32_t mask)
{
	const struct content *content = mask & TAP_FILE_EVENTS ? open_content(node) : NULL;

	if (content && tap_content(node, content, mask & TAP_FILE_EVENTS) < 0)
		on_overflow();
}

bool tap_defer_deletion(struct node *node)
{
	const struct content *content = open_content(node);

	/*
	 * The host tells of the end once the sentry has let go of the memfd, which it does at the
	 * last close if the remover's reference is the last that needs it.
	 */
	return content && node->refs == node->descriptor_refs + 1 &&
	       tap_content(node, content, IN_DELETE_SELF | IN_CLOSE) == 0;
}

int tap_host(struct node *node, uint32_t mask, struct tap **out)
{
	autoclose int fd = node->ops->watch_host(node);
	char path[32];

	if (fd < 0)
		return fd;
	format_into(path, sizeof(path), "/proc/self/fd/%d", fd);
	return tap_path(path, mask & (IN_ALL_EVENTS | IN_EXCL_UNLINK), out);
}

struct list *tap_observers(struct tap *tap)
{
	return &tap->observers;
}

void tap_release(struct tap *tap)
{
	if (list_empty(&tap->observers))
		tap_free(tap);
}

void tap_disown_close(struct tap *tap)
{
	if (tap && tap->mask & IN_CLOSE_NOWRITE)
		tap->own_close = true;
}

static void on_file_event(struct tap *tap, uint32_t mask)
{
	autonode struct node *file = node_get(tap->file);

	if (mask & IN_CLOSE_NOWRITE && tap->own_close) {
		tap->own_close = false;
		return;
	}
	/* So that dropping `file` checks whether that was an unlinked file's last close. */
	if (mask & IN_CLOSE)
		file->idled = false;

	if (mask & IN_IGNORED) {
		tap_free(tap);
		if (file->attr.nlink == 0)
			node_notify_one(file, IN_DELETE_SELF, file, NULL, 0);
	} else if (!is_observed(file)) {
		tap_free(tap);
	} else if (mask & TAP_FILE_EVENTS && !muted) {
		node_notify(file, mask);
	}
}

static void on_event(const struct inotify_event *event)
{
	struct tap *tap = tap_find(event->wd);
	uint32_t cookie = event->cookie ? event->cookie | HOST_COOKIE_BIT : 0;

	if (event->mask & IN_Q_OVERFLOW) {
		on_overflow();
	} else if (tap && tap->file) {
		on_file_event(tap, event->mask);
	} else if (tap) {
		/* The last callback may free the tap. */
		list_for_each(observer, &tap->observers, struct observer, link)
			observer->event(observer, event->mask, NULL,
					event->len ? event->name : NULL, cookie);
	}
}

static void on_ready(struct watch *watch, uint32_t events)
{
	_Alignas(struct inotify_event) char buffer[16384];
	int left;

	/* Only what is there now, since guests can add more as fast as it is read. */
	if (ioctl(host.fd, FIONREAD, &left) < 0)
		return;
	for (ssize_t length; left > 0 && (length = read(host.fd, buffer, sizeof(buffer))) > 0;) {
		for (ssize_t at = 0; at < length;) {
			const struct inotify_event *event = (const void *)(buffer + at);

			on_event(event);
			at += (ssize_t)(sizeof(*event) + event->len);
		}
		left -= (int)length;
	}
}

void tap_drain(void)
{
	if (by_number.count > 0)
		on_ready(&host, EPOLLIN);
}

void tap_mute(bool on)
{
	tap_drain();
	muted = on;
}

int tap_start(void (*overflowed)(void))
{
	if (host.fd >= 0)
		return 0;
	host.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	host.ready = on_ready;
	on_overflow = overflowed;
	if (host.fd >= 0 && watch_start(&host, EPOLLIN) == 0)
		return 0;
	close_fd(&host.fd);
	return -ENOSPC;
}
