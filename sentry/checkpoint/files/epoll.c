/*
 * epoll. The kernel knows a registration by an open file and the number that it had then, which may
 * have been closed or used again since. /proc shows the number, but of the file only its inode.
 */
#include "platform/channel.h"
#include "sentry/checkpoint/files/descriptor.h"

#include <sys/epoll.h>
#include <sys/sysmacros.h>

#define KERNEL_MINOR_BITS 20
#define MODE_BITS (EPOLLET | EPOLLONESHOT | EPOLLWAKEUP | EPOLLEXCLUSIVE)

/* Some seconds' worth of search, in descriptors looked at. Asking the host costs many looks. */
#define MAX_EFFORT 400000000
#define PROBE_EFFORT 1000

struct interest {
	int number;
	struct epoll_event event;
	dev_t dev;
	ino_t ino;
};

static int load_epoll(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	return reader_finish(fields) < 0 ? -EBADMSG : check(epoll_create1(EPOLL_CLOEXEC));
}

const struct file_kind epoll_kind = { .load = load_epoll };

/* epoll_ctl() as if `fd` were at `number`. What the sentry has there makes way for that long. */
static int control_as(int epoll, int operation, int fd, int number, struct epoll_event event)
{
	if (fd == number)
		return check(epoll_ctl(epoll, operation, fd, &event));

	const int flags = fcntl(number, F_GETFD);
	autoclose int displaced = flags < 0 ? -1 : fcntl(number, F_DUPFD_CLOEXEC, 0);

	if ((flags >= 0 && displaced < 0) || dup3(fd, number, O_CLOEXEC) < 0)
		return last_error();

	const int err =
		check(epoll_ctl(epoll == number ? displaced : epoll, operation, number, &event));
	if (flags < 0)
		close(number);
	else if (dup3(displaced, number, flags & FD_CLOEXEC ? O_CLOEXEC : 0) < 0)
		fatal("cannot put back descriptor %d (%s)", number, strerror(errno));
	return err;
}

static uint64_t number_after(const char *line, const char *key, int base)
{
	const char *found = strstr(line, key);

	return found ? strtoull(found + strlen(key), NULL, base) : 0;
}

static struct interest parse_interest(const char *line)
{
	const unsigned int dev = (unsigned int)number_after(line, "sdev:", 16);

	return (struct interest){
		.number = (int)number_after(line, "tfd:", 10),
		.event = { (uint32_t)number_after(line, "events:", 16),
			   { .u64 = number_after(line, "data:", 16) } },
		.dev = makedev(dev >> KERNEL_MINOR_BITS, dev & ((1u << KERNEL_MINOR_BITS) - 1)),
		.ino = number_after(line, "ino:", 16),
	};
}

static int compare_interests(const void *left, const void *right)
{
	const struct interest *a = left, *b = right;

	if (a->number != b->number)
		return a->number - b->number;
	if (a->ino != b->ino)
		return a->ino < b->ino ? -1 : 1;
	return (a->dev > b->dev) - (a->dev < b->dev);
}

static int read_interests(const struct descriptor *epoll, struct buf *interests)
{
	autobuf struct buf info = { 0 };
	const int err = descriptor_read_info(epoll, &info);

	for (char *rest = info.data, *line; (line = strsep(&rest, "\n"));) {
		if (skip_prefix(line, "tfd:")) {
			const struct interest interest = parse_interest(line);

			buf_append(interests, &interest, sizeof(interest));
		}
	}
	if (interests->length)
		qsort(interests->data, interests->length / sizeof(struct interest),
		      sizeof(struct interest), compare_interests);
	return MIN(err, 0);
}

struct search {
	struct saving *saving;
	struct group holders; /* of the epoll */
	int epoll;
	const struct interest *interest;
	/* What is found: a descriptor of the epoll, and one of the registered file. */
	const struct descriptor *holder, *target;
};

/* Adding it fails if it is there. Returns 1 or 0. */
static int is_registered(const struct search *search, const struct descriptor *candidate)
{
	const struct interest *interest = search->interest;
	const struct epoll_event nothing = { 0 };

	if (++search->saving->effort > MAX_EFFORT)
		return descriptor_refuse(&search->saving->saver->why, search->holder,
					 "an epoll that watches too many files under closed "
					 "numbers; remove them from it");
	if (!candidate || candidate->dev != interest->dev || candidate->ino != interest->ino)
		return 0;
	if (candidate->type == FILE_SOCKET || candidate->type == FILE_OUTSIDE)
		return 1;

	search->saving->effort += PROBE_EFFORT;

	autoclose int fd = table_take(&search->saving->table, candidate);
	if (fd < 0)
		return fd;

	const int err = control_as(search->epoll, EPOLL_CTL_ADD, fd, interest->number, nothing);
	if (err == 0)
		return control_as(search->epoll, EPOLL_CTL_DEL, fd, interest->number, nothing);
	return err == -EEXIST ? 1 : err == -EMFILE || err == -EBADF ? -EMFILE : 0;
}

/* Returns 1, or 0 if no guest has the file any more. */
static int find_target(struct search *search)
{
	const struct table *table = &search->saving->table;
	int found = 0;

	search->holder = search->holders.members[0];
	for (size_t i = 0; found == 0 && i < search->holders.count; i++) {
		search->holder = search->holders.members[i];
		search->target = table_find(table, search->holder->task, search->interest->number);
		found = is_registered(search, search->target);
	}
	for (size_t i = 0; found == 0 && i < table->count; i++) {
		search->target = table->sorted[i];
		if (search->target->file == search->target)
			found = is_registered(search, search->target);
	}
	return found;
}

static bool is_disarmed(uint32_t events)
{
	return events & EPOLLONESHOT && !(events & ~(uint32_t)MODE_BITS);
}

static int put_interest(struct search *search, struct buf *fields, struct buf *why)
{
	const struct interest *interest = search->interest;
	const int found = find_target(search);

	if (found <= 0)
		return found;
	if (interest->number >= MAX_FD_NUMBER)
		return descriptor_refuse(
			why, search->holder,
			"an epoll that watches too high a number; use a lower one");
	/* A signalfd wakes an epoll for the signals of whoever added it. */
	if (search->target->type == FILE_SIGNALFD &&
	    (search->target->task != search->holder->task ||
	     search->target->number != interest->number))
		return descriptor_refuse(why, search->holder,
					 "an epoll that watches a signalfd under a closed number; "
					 "remove that from it");
	holder_put(fields, search->holder);
	holder_put(fields, search->target);
	buf_put_u32(fields, (uint32_t)interest->number);
	buf_put_u32(fields, interest->event.events);
	buf_put_u64(fields, interest->event.data.u64);
	return 0;
}

/* Those that have fired once come first, while no other can be taken for them. */
static int put_interests(struct saving *saving, struct search *search, const struct buf *list,
			 bool disarmed)
{
	const struct interest *all = (const void *)list->data;
	autobuf struct buf fields = { 0 };
	int err = 0;

	for (size_t i = 0; err == 0 && i < list->length / sizeof(*all); i++) {
		search->interest = &all[i];
		if (i > 0 && compare_interests(&all[i - 1], &all[i]) == 0)
			return descriptor_refuse(&saving->saver->why, search->holders.members[0],
						 "an epoll that watches two like files under one "
						 "number; remove one from it");
		if (is_disarmed(all[i].event.events) == disarmed)
			err = put_interest(search, &fields, &saving->saver->why);
		if (err == 0)
			err = put_list(saving->saver, PART_INTERESTS, &fields, 0, false);
	}
	return err < 0 ? err : put_list(saving->saver, PART_INTERESTS, &fields, 0, true);
}

int epoll_save_interests(struct saving *saving, struct group holders)
{
	autobuf struct buf interests = { 0 };
	autoclose int epoll = table_take(&saving->table, holders.members[0]);
	struct search search = { .saving = saving, .holders = holders, .epoll = epoll };
	int err = epoll < 0 ? epoll : read_interests(holders.members[0], &interests);

	if (err == 0)
		err = put_interests(saving, &search, &interests, true);
	return err < 0 ? err : put_interests(saving, &search, &interests, false);
}

/* Registrations that one process is to make by itself. Their events lie in its scratch memory. */
struct batch {
	struct task *task;
	struct buf calls, events;
};

/* What now stands for a stream may be a file, which cannot be watched, or that of another too. */
static int forgive(long result)
{
	return result == -EPERM || result == -EEXIST ? 0 : (int)result;
}

static int run_batch(struct batch *batch)
{
	const size_t count = batch->calls.length / sizeof(struct syscall);
	autofree long *results = xcalloc(count + 1, sizeof(*results));
	int err = count ? task_write(batch->task, puppet_data(), batch->events.data,
				     batch->events.length)
			: 0;

	if (err == 0 && count)
		err = puppet_run(&batch->task->tracee, (void *)batch->calls.data, count, results);
	for (size_t i = 0; err == 0 && i < count; i++)
		err = forgive(results[i]);
	buf_free(&batch->calls);
	buf_free(&batch->events);
	return err;
}

static int add_to_batch(struct batch *batch, struct holder epoll, const struct interest *interest)
{
	const bool full = batch->events.length + sizeof(interest->event) > PUPPET_DATA_SIZE;
	const int err = full || batch->task != epoll.task ? run_batch(batch) : 0;

	batch->task = epoll.task;
	buf_append(&batch->calls,
		   &SYSCALL(epoll_ctl, (uint64_t)epoll.number, EPOLL_CTL_ADD,
			    (uint64_t)interest->number, puppet_data() + batch->events.length),
		   sizeof(struct syscall));
	buf_append(&batch->events, &interest->event, sizeof(interest->event));
	return err;
}

/* Only firing disarms a registration. One that cannot fire now is left to report a hang-up. */
static int add_disarmed(int epoll, int fd, const struct interest *interest)
{
	struct epoll_event eager = interest->event, fired;

	eager.events |= EPOLLIN | EPOLLOUT;

	const int err = control_as(epoll, EPOLL_CTL_ADD, fd, interest->number, eager);
	if (err < 0 || epoll_wait(epoll, &fired, 1, 0) == 1)
		return err;
	return control_as(epoll, EPOLL_CTL_MOD, fd, interest->number, interest->event);
}

static int add_in_sentry(struct holder holder, struct holder target,
			 const struct interest *interest)
{
	autoclose int epoll = holder_open_file(holder);
	autoclose int fd = epoll < 0 ? epoll : holder_open_file(target);

	if (fd < 0)
		return fd;
	if (is_disarmed(interest->event.events))
		return forgive(add_disarmed(epoll, fd, interest));
	return forgive(control_as(epoll, EPOLL_CTL_ADD, fd, interest->number, interest->event));
}

static bool is_signalfd(struct holder holder)
{
	char name[32], info[256];

	format_into(name, sizeof(name), "fdinfo/%d", holder.number);
	return procfs_read(holder.task->tracee.tid, name, info, sizeof(info)) > 0 &&
	       strstr(info, "\nsigmask:");
}

static int load_interest(struct batch *batch, struct reader *fields)
{
	const struct holder epoll = holder_take(fields), target = holder_take(fields);
	struct interest interest = { .number = (int)reader_u32(fields) };

	interest.event.events = reader_u32(fields) & ~(uint32_t)EPOLLWAKEUP;
	interest.event.data.u64 = reader_u64(fields);
	if (fields->failed || interest.number < 0 || interest.number >= MAX_FD_NUMBER ||
	    target.number == channel_guest_fd())
		return -EBADMSG;
	if (target.task == epoll.task && target.number == interest.number &&
	    (!is_disarmed(interest.event.events) || is_signalfd(target)))
		return add_to_batch(batch, epoll, &interest);
	return add_in_sentry(epoll, target, &interest);
}

int epoll_load_interests(struct loader *loader, struct reader *fields)
{
	struct batch batch = { 0 };
	int err = 0;

	while (err == 0 && fields->left)
		err = load_interest(&batch, fields);

	const int last = run_batch(&batch);
	err = err < 0 ? err : last;
	if (err == -ENOSPC)
		return state_refuse(&loader->why,
				    "the host refuses more epoll registrations; raise "
				    "sysctl fs.epoll.max_user_watches");
	return err < 0 && err != -ESRCH && err != -EMFILE ? -EBADMSG : err;
}
