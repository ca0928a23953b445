/* Watching a folder: for as long as the caller reads, or as a keeper that is asked now and then. */
#include <limits.h>
#include <poll.h>
#include <search.h>
#include <sys/inotify.h>

#include "tools/inside/entry.h"
#include "tools/inside/operations.h"
#include "tools/inside/reply.h"
#include "tools/inside/socket.h"
#include "tools/runsbx/paths.h"

/* Of changes that a watcher holds. */
#define MAX_PENDING_BYTES (8u << 20)
#define REQUEST_PATIENCE_MS 5000

static const struct {
	uint32_t mask;
	enum wire_change change;
} kinds[] = {
	{ IN_CREATE | IN_MOVED_TO, CHANGE_CREATED },
	{ IN_MODIFY, CHANGE_WRITTEN },
	{ IN_DELETE | IN_DELETE_SELF, CHANGE_REMOVED },
	{ IN_MOVED_FROM | IN_MOVE_SELF, CHANGE_RENAMED },
	{ IN_ATTRIB, CHANGE_ATTRIBUTES },
};

struct folder {
	int number; /* inotify's */
	char *path;
};

static struct {
	char *root;
	uint32_t flags;
	int inotify, root_number;
	void *folders; /* a tree of tsearch(), by number */
	struct buf pending;
	/* After this failure, nothing more is collected until it has been told. */
	bool is_incomplete;
} watch;

static void lose_changes(const char *cause)
{
	if (!watch.is_incomplete)
		put_failure(&watch.pending, -ENOBUFS, cause);
	watch.is_incomplete = true;
}

static void note(enum wire_change change, const char *path)
{
	const char *name = path + strlen(watch.root);

	if (watch.pending.length > MAX_PENDING_BYTES)
		lose_changes("changes were lost, since too many had gathered; ask more often");
	if (watch.is_incomplete)
		return;

	const size_t start = wire_begin(&watch.pending, WIRE_EVENT);
	buf_put_u32(&watch.pending, change);
	buf_put_string(&watch.pending, !name[0] ? "." : name + (name[0] == '/'));
	if ((watch.flags & WIRE_WITH_ENTRIES) && change != CHANGE_REMOVED &&
	    change != CHANGE_RENAMED)
		(void)put_entry_fields(&watch.pending, path);
	wire_end(&watch.pending, start);
}

static int compare_folders(const void *left, const void *right)
{
	return ((const struct folder *)left)->number - ((const struct folder *)right)->number;
}

static struct folder *find_folder(int number)
{
	void *node = tfind(&(struct folder){ .number = number }, &watch.folders, compare_folders);

	return node ? *(struct folder **)node : NULL;
}

static int add_folder(const char *path, uint32_t options)
{
	uint32_t mask = IN_ONLYDIR | IN_EXCL_UNLINK | options;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		mask |= kinds[i].mask;

	const int number = check(inotify_add_watch(watch.inotify, path, mask));
	if (number < 0)
		return number;

	struct folder *folder = find_folder(number);
	if (!folder) {
		folder = xmemdup(&(struct folder){ .number = number }, sizeof(*folder));
		if (!tsearch(folder, &watch.folders, compare_folders))
			fatal("out of memory");
	}
	free(folder->path);
	folder->path = xstrdup(path);
	return number;
}

static void add_below(const char *path, bool is_folder)
{
	if (is_folder && add_folder(path, IN_DONT_FOLLOW) == -ENOSPC)
		lose_changes("there are too many folders to watch; watch fewer");
}

/* What was put in a new folder before it was watched. */
static void add_and_note(const char *path, bool is_folder)
{
	add_below(path, is_folder);
	note(CHANGE_CREATED, path);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): twalk_r() gives the type. */
static void stop_if_within(const void *node, VISIT visit, void *path)
{
	const struct folder *folder = *(struct folder *const *)node;

	if ((visit == postorder || visit == leaf) && path_is_within(folder->path, path))
		(void)inotify_rm_watch(watch.inotify, folder->number);
}

static void follow_folder(uint32_t mask, char *path)
{
	if (mask & IN_MOVED_FROM)
		twalk_r(watch.folders, stop_if_within, path);
	if (!(mask & (IN_CREATE | IN_MOVED_TO)))
		return;
	add_below(path, true);
	(void)walk_folder(path, UINT32_MAX, mask & IN_CREATE ? add_and_note : add_below);
}

static void handle(const struct inotify_event *event)
{
	struct folder *folder = find_folder(event->wd);

	if (event->mask & IN_Q_OVERFLOW)
		lose_changes("changes were lost, since they came faster than they were read");
	if (folder && (event->mask & IN_IGNORED)) {
		tdelete(folder, &watch.folders, compare_folders);
		free(folder->path);
		free(folder);
		return;
	}
	/* What befalls a folder below is told by its parent. */
	if (!folder || (event->len == 0 && event->wd != watch.root_number))
		return;

	autofree char *path = path_join(folder->path, event->len ? event->name : "");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (event->mask & kinds[i].mask)
			note(kinds[i].change, path);
	}
	if ((watch.flags & WIRE_RECURSIVE) && (event->mask & IN_ISDIR) && event->len)
		follow_folder(event->mask, path);
}

/* Returns whether there was anything. */
static bool collect(void)
{
	static _Alignas(struct inotify_event) char events[16 << 10];
	const ssize_t got = read(watch.inotify, events, sizeof(events));

	for (const char *next = events; next < events + MAX(got, 0);) {
		const struct inotify_event *event = (const void *)next;

		handle(event);
		next += sizeof(*event) + event->len;
	}
	return got > 0;
}

static void stream_changes(void)
{
	struct pollfd slots[] = { { watch.inotify, POLLIN, 0 }, { STDOUT_FILENO, 0, 0 } };

	while (!slots[1].revents &&
	       write_all(STDOUT_FILENO, watch.pending.data, watch.pending.length) == 0) {
		buf_truncate(&watch.pending, 0);
		(void)poll(slots, ARRAY_SIZE(slots), -1);
		(void)collect();
	}
}

/* Returns false once it is to stop. */
static bool serve_request(int *listener)
{
	autoclose int client = keeper_accept(*listener, 0);
	struct pollfd slot = { .fd = client, .events = POLLIN };
	struct wire_inbox inbox = { 0 };
	struct wire_frame frame = { 0 };
	const bool asked = client >= 0 && poll(&slot, 1, REQUEST_PATIENCE_MS) > 0 &&
			   receive_frame(&inbox, client, &frame);

	buf_free(&inbox.data);
	if (!asked || (frame.type != WIRE_FETCH && frame.type != WIRE_STOP))
		return true;
	if (frame.type == WIRE_STOP) {
		close_fd(listener);
		buf_truncate(&watch.pending, 0);
	}
	while (frame.type == WIRE_FETCH && !watch.is_incomplete && collect())
		continue;
	wire_put(&watch.pending, WIRE_DONE, NULL, 0);
	(void)write_all(client, watch.pending.data, watch.pending.length);
	buf_truncate(&watch.pending, 0);
	watch.is_incomplete = false;
	return frame.type == WIRE_FETCH;
}

static void keep_changes(int listener)
{
	struct pollfd slots[] = { { watch.inotify, POLLIN, 0 }, { listener, POLLIN, 0 } };

	do {
		(void)poll(slots, ARRAY_SIZE(slots), -1);
		(void)collect();
	} while (!slots[1].revents || serve_request(&listener));
}

void operation_watch(char **arguments)
{
	const char *id = arguments[2];

	watch.root = resolve_path(arguments[0]);
	watch.flags = number_argument(arguments[1]);
	watch.inotify = (int)must(inotify_init1(IN_NONBLOCK), "watch", watch.root);
	watch.root_number = add_folder(watch.root, 0);
	if (watch.root_number < 0)
		fail(watch.root_number, "watch", watch.root);
	if (watch.flags & WIRE_RECURSIVE)
		(void)walk_folder(watch.root, UINT32_MAX, add_below);
	if (!id) {
		reply_done();
		stream_changes();
		return;
	}

	const int listener = keeper_listen(WIRE_WATCHER_SOCKET, id);
	if (listener < 0)
		fail(listener, "keep a watch on", watch.root);
	go_into_background();
	reply_done();
	let_go_of_caller();
	keep_changes(listener);
}
