/* inotify. */
#include "test/guest/guest.h"

#include "platform/buf.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF)
#define DEADLINE_MS 10000

static int watcher;
static uint32_t cookies[16];

static int watch(const char *path, uint32_t mask)
{
	if (!watcher)
		watcher = EXPECT_OK(inotify_init1(IN_NONBLOCK));
	return EXPECT_OK(inotify_add_watch(watcher, path, mask));
}

static void await_event(void)
{
	EXPECT_EQ(poll(&(struct pollfd){ .fd = watcher, .events = POLLIN }, 1, DEADLINE_MS), 1);
}

static void describe(struct buf *out, const struct inotify_event *event)
{
	static const char *const names[] = {
		"access", "modify",  "attrib",   "close_write", "close_nowrite", "open",
		"from",   "to",      "create",   "delete",      "delete_self",   "move_self",
		"?",      "unmount", "overflow", "ignored",
	};

	buf_printf(out, "%s%s%s%s%s", out->length ? " " : "", names[__builtin_ctz(event->mask)],
		   event->len ? ":" : "", event->len ? event->name : "",
		   event->mask & IN_ISDIR ? "/" : "");
}

/* All that can be read, as in "create:name delete:folder/ ignored". Fills `cookies`. */
static const char *events(void)
{
	_Alignas(struct inotify_event) char buffer[4096];
	struct buf text = { 0 };
	size_t count = 0;

	/* In a sandbox, any served call brings in the events of earlier writes and closes. */
	EXPECT_ERRNO(inotify_rm_watch(watcher, -1), EINVAL);
	for (ssize_t length; (length = read(watcher, buffer, sizeof(buffer))) > 0;) {
		for (ssize_t at = 0; at < length;) {
			const struct inotify_event *event = (const void *)(buffer + at);

			describe(&text, event);
			cookies[count++ % ARRAY_SIZE(cookies)] = event->cookie;
			at += (ssize_t)(sizeof(*event) + event->len);
			EXPECT(at <= length);
		}
	}
	EXPECT_EQ(errno, EAGAIN);
	return text.data ? text.data : "";
}

FILE_TEST(inotify, names)
{
	watch(".", NAME_EVENTS);
	watch("dir", NAME_EVENTS);
	EXPECT_OK(mkdir("new", 0755));
	EXPECT_OK(rename("file", "dir/moved"));
	EXPECT_OK(symlink("other", "soft"));
	EXPECT_OK(unlink("other"));
	EXPECT_OK(rmdir("new"));
	EXPECT_STREQ(events(),
		     "create:new/ from:file to:moved create:soft delete:other delete:new/");
	EXPECT(cookies[0] == 0 && cookies[1] != 0 && cookies[1] == cookies[2]);
}

FILE_TEST(inotify, save_by_rename_keeps_order_and_names)
{
	watch(".", IN_ALL_EVENTS);
	int fd = OPEN("draft", O_WRONLY | O_CREAT);
	put_text(fd, "x");
	close(fd);
	EXPECT_OK(rename("draft", "file"));
	EXPECT_STREQ(events(),
		     "create:draft open:draft modify:draft close_write:draft from:draft to:file");
}

FILE_TEST(inotify, write_wakes_a_poll)
{
	int size;

	watch("file", IN_MODIFY);
	put_text(OPEN("file", O_WRONLY), "x");
	await_event();
	EXPECT_OK(ioctl(watcher, FIONREAD, &size));
	EXPECT_EQ(size, sizeof(struct inotify_event));
	EXPECT_STREQ(events(), "modify");
}

FILE_TEST(inotify, files_that_were_open_already)
{
	int fd = OPEN("dir/inner", O_RDWR), outside = OPEN("file", O_WRONLY);
	char byte;

	watch("dir", IN_ACCESS | IN_MODIFY | IN_CLOSE);
	EXPECT_EQ(read(fd, &byte, 1), 1);
	put_text(fd, "x");
	put_text(outside, "x");
	close(fd);
	EXPECT_STREQ(events(), "access:inner modify:inner close_write:inner");
	EXPECT_OK(rename("file", "dir/arrived"));
	put_text(outside, "x");
	EXPECT_STREQ(events(), "modify:arrived");
}

FILE_TEST(inotify, attributes_close_nothing)
{
	OPEN("file", O_WRONLY);
	watch("file", IN_ALL_EVENTS);
	EXPECT_OK(chmod("file", 0600));
	EXPECT_OK(truncate("file", 1));
	EXPECT_OK(utimensat(AT_FDCWD, "file", NULL, 0));
	EXPECT_STREQ(events(), "attrib modify attrib");
}

FILE_TEST(inotify, watch_follows_its_file_to_the_end)
{
	put_file("file", "x", 0644);
	int number = watch("file", IN_MOVE_SELF | IN_DELETE_SELF);

	EXPECT_OK(rename("file", "moved"));
	EXPECT_EQ(watch("moved", IN_MOVE_SELF | IN_DELETE_SELF), number);
	EXPECT_OK(unlink("moved"));
	EXPECT_STREQ(events(), "move_self delete_self ignored");
	EXPECT_ERRNO(inotify_rm_watch(watcher, number), EINVAL);
	watch("emptydir", IN_CREATE);
	EXPECT_OK(rmdir("emptydir"));
	EXPECT_STREQ(events(), "ignored");
}

FILE_TEST(inotify, open_file_outlives_its_name)
{
	int fd = OPEN("file", O_WRONLY);

	watch("file", IN_MODIFY | IN_DELETE_SELF);
	watch(".", IN_MODIFY | IN_EXCL_UNLINK);
	EXPECT_OK(unlink("file"));
	put_text(fd, "x");
	EXPECT_STREQ(events(), "modify");
	close(fd);
	EXPECT_STREQ(events(), "delete_self ignored");
}

GUEST_TEST(inotify, masks)
{
	int number = watch(".", IN_CREATE);

	EXPECT_EQ(watch("dir/..", IN_DELETE), number);
	EXPECT_EQ(watch(".", IN_ATTRIB | IN_MASK_ADD), number);
	EXPECT_ERRNO(inotify_add_watch(watcher, ".", IN_OPEN | IN_MASK_CREATE), EEXIST);
	EXPECT_OK(mkdir("new", 0755));
	EXPECT_OK(chmod("new", 0700));
	EXPECT_OK(rmdir("new"));
	EXPECT_OK(inotify_rm_watch(watcher, number));
	EXPECT_STREQ(events(), "attrib:new/ delete:new/ ignored");

	EXPECT(watch(".", IN_CREATE | IN_ONESHOT) > number);
	EXPECT_OK(mkdir("first", 0755));
	EXPECT_OK(mkdir("second", 0755));
	EXPECT_STREQ(events(), "create:first/ ignored");
}

GUEST_TEST(inotify, arguments)
{
	int number = watch("file", IN_OPEN);

	EXPECT_EQ(watch("link", IN_OPEN), number);
	EXPECT(watch("link", IN_OPEN | IN_DONT_FOLLOW) != number);
	EXPECT_ERRNO(inotify_init1(1), EINVAL);
	EXPECT_ERRNO(inotify_add_watch(watcher, "file", 0), EINVAL);
	EXPECT_ERRNO(inotify_add_watch(watcher, "file", IN_OPEN | IN_ONLYDIR), ENOTDIR);
	EXPECT_ERRNO(inotify_add_watch(watcher, "missing", IN_OPEN), ENOENT);
	EXPECT_ERRNO(inotify_add_watch(watcher, bad_address(), IN_OPEN), EFAULT);
	EXPECT_ERRNO(inotify_add_watch(CLOSED_FD, "file", IN_OPEN), EBADF);
	EXPECT_ERRNO(inotify_add_watch(OPEN("other", O_RDONLY), "file", IN_OPEN), EINVAL);
	EXPECT_EQ(fcntl(watcher, F_GETFD), 0);
	EXPECT_EQ(fcntl(EXPECT_OK(inotify_init1(IN_CLOEXEC)), F_GETFD), FD_CLOEXEC);
	EXPECT_STREQ(link_target(fd_path(watcher)), "anon_inode:inotify");
}

GUEST_TEST(inotify, needs_read_permission, .unprivileged = true)
{
	watch(".", IN_CREATE);
	EXPECT_OK(chmod("file", 0200));
	EXPECT_ERRNO(inotify_add_watch(watcher, "file", IN_MODIFY), EACCES);
}

GUEST_TEST(inotify, only_unread_events_coalesce)
{
	watch("file", IN_ATTRIB);
	for (int round = 0; round < 2; round++) {
		EXPECT_OK(chmod("file", 0600));
		EXPECT_OK(chmod("file", 0644));
		EXPECT_STREQ(events(), "attrib");
	}
}

/* As tail -f does. */
GUEST_TEST(inotify, small_buffer_gets_whole_events)
{
	_Alignas(struct inotify_event) char buffer[sizeof(struct inotify_event) + 2];
	const struct inotify_event *event = (const void *)buffer;

	watch("file", IN_ATTRIB | IN_MOVE_SELF);
	EXPECT_OK(chmod("file", 0600));
	EXPECT_OK(rename("file", "moved"));
	EXPECT_EQ(read(watcher, buffer, sizeof(buffer)), sizeof(*event));
	EXPECT_EQ(event->mask, IN_ATTRIB);
	EXPECT_EQ(read(watcher, buffer, sizeof(buffer)), sizeof(*event));
	EXPECT_EQ(event->mask, IN_MOVE_SELF);
}

GUEST_TEST(inotify, overflow_is_the_last_event)
{
	long limit = strtol(contents("/proc/sys/fs/inotify/max_queued_events"), NULL, 10),
	     count = 0;
	struct inotify_event event;

	if (limit > 16384)
		SKIP("the host's queues are very long");
	watch("file", IN_ATTRIB);
	watch("other", IN_ATTRIB);
	for (long i = 0; i < limit + 4096; i++)
		EXPECT_OK(chmod(i % 2 ? "file" : "other", 0600));
	for (event.mask = 0; event.mask != IN_Q_OVERFLOW; count++) {
		await_event();
		EXPECT_EQ(read(watcher, &event, sizeof(event)), sizeof(event));
	}
	EXPECT(count > limit && event.wd == -1);
	EXPECT_STREQ(events(), "");
	EXPECT_OK(chmod("file", 0644));
	EXPECT_STREQ(events(), "attrib");
}

/* Natively, this would use up a limit that all of the user's programs share. */
GUEST_TEST(inotify, instances_are_bounded_and_freed, .sandbox_only = true)
{
	for (int i = 0, fd; i < 128 && (fd = inotify_init()) >= 0; i++)
		watcher = fd;
	EXPECT_ERRNO(inotify_init(), EMFILE);
	for (int i = 0; i < 10; i++) {
		watch(".", IN_ALL_EVENTS);
		close(watcher);
		watcher = EXPECT_OK(inotify_init());
	}
}
