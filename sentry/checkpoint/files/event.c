/* eventfd, timerfd and signalfd: a few numbers each, which /proc/PID/fdinfo shows. */
#include "sentry/checkpoint/files/descriptor.h"

#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

/* Before Linux 6.5 only a read tells: it takes one from a semaphore, and all from another. */
static int probe_semaphore(int fd, uint64_t count, uint64_t *semaphore)
{
	const uint64_t added = count < 2 ? 2 : 0;
	uint64_t taken;

	if ((added && eventfd_write(fd, added) < 0) || eventfd_read(fd, &taken) < 0)
		return last_error();
	*semaphore = taken == 1;
	if (*semaphore && added)
		return check(eventfd_read(fd, &taken));
	return taken > added ? check(eventfd_write(fd, taken - added)) : 0;
}

static int save_eventfd(struct saving *saving, const struct descriptor *descriptor, int fd,
			struct buf *fields)
{
	autobuf struct buf info = { 0 };
	uint64_t count = 0, semaphore = 0;
	int err = descriptor_read_info(descriptor, &info);

	if (err >= 0)
		err = procfs_field(info.data, "eventfd-count", 16, &count);
	if (err == 0 && procfs_field(info.data, "eventfd-semaphore", 10, &semaphore) < 0)
		err = probe_semaphore(fd, count, &semaphore);
	buf_put_u64(fields, count);
	buf_put_u32(fields, (uint32_t)semaphore);
	return err;
}

static int load_eventfd(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const uint64_t count = reader_u64(fields);
	const int mode = reader_u32(fields) ? EFD_SEMAPHORE : 0;

	if (reader_finish(fields) < 0)
		return -EBADMSG;

	autoclose int fd = check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | mode));
	return fd >= 0 && eventfd_write(fd, count) < 0 ? -EBADMSG : take_fd(&fd);
}

const struct file_kind eventfd_kind = { .save = save_eventfd, .load = load_eventfd };

struct timerfd {
	uint64_t clock, flags, ticks;
	/* In nanoseconds. A deadline on the wall clock is kept; of any other, the time that is
	 * left. */
	int64_t value, interval;
};

static int64_t to_ns(struct timespec time)
{
	return time.tv_sec >= INT64_MAX / NS_PER_SEC ? INT64_MAX
						     : time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

static struct timespec from_ns(int64_t ns)
{
	return (struct timespec){ ns / NS_PER_SEC, ns % NS_PER_SEC };
}

static int64_t after_now(uint64_t clock, int64_t ns)
{
	struct timespec now = { 0 };
	int64_t sum;

	clock_gettime((clockid_t)clock, &now);
	return __builtin_add_overflow(to_ns(now), ns, &sum) ? INT64_MAX : sum;
}

static bool is_on_the_wall(const struct timerfd *timer)
{
	return timer->clock == CLOCK_REALTIME && timer->flags & TFD_TIMER_ABSTIME;
}

static int save_timerfd(struct saving *saving, const struct descriptor *descriptor, int fd,
			struct buf *fields)
{
	autobuf struct buf info = { 0 };
	struct itimerspec setting;
	struct timerfd timer;
	/* This also counts the periods that have passed. One that ends now is saved a period late.
	 */
	int err = check(timerfd_gettime(fd, &setting));

	if (err >= 0)
		err = descriptor_read_info(descriptor, &info);
	if (err < 0)
		return err;
	if (procfs_field(info.data, "clockid", 10, &timer.clock) < 0 ||
	    procfs_field(info.data, "settime flags", 8, &timer.flags) < 0 ||
	    procfs_field(info.data, "ticks", 10, &timer.ticks) < 0)
		return -ENOTSUP;
	timer.value = to_ns(setting.it_value);
	timer.interval = to_ns(setting.it_interval);
	if (timer.ticks && strstr(info.data, "it_value: (0, 0)"))
		timer.value = timer.interval;
	if (timer.value && is_on_the_wall(&timer))
		timer.value = after_now(CLOCK_REALTIME, timer.value);
	buf_put_u32(fields, (uint32_t)timer.clock);
	buf_put_u32(fields, (uint32_t)timer.flags);
	buf_put_u64(fields, timer.ticks);
	buf_put_u64(fields, (uint64_t)timer.value);
	buf_put_u64(fields, (uint64_t)timer.interval);
	return 0;
}

/* Ticks that nobody has read come from setting it to a time that long ago. */
static int arm(int fd, const struct timerfd *timer)
{
	int flags = is_on_the_wall(timer) ? (int)timer->flags : 0;
	int64_t value = timer->value, past;

	if (timer->ticks) {
		const int64_t next = flags ? value : after_now(timer->clock, value);

		flags |= TFD_TIMER_ABSTIME;
		value = __builtin_mul_overflow(timer->ticks, timer->interval, &past) ? 0
										     : next - past;
		value = MAX(value, 1);
	}

	const struct itimerspec setting = { from_ns(timer->interval), from_ns(value) };
	return timerfd_settime(fd, flags, &setting, NULL) < 0 ? -EBADMSG : 0;
}

static int load_timerfd(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	struct timerfd timer = { .clock = reader_u32(fields) };

	timer.flags = reader_u32(fields);
	timer.ticks = reader_u64(fields);
	timer.value = (int64_t)reader_u64(fields);
	timer.interval = (int64_t)reader_u64(fields);
	if (reader_finish(fields) < 0 || timer.value < 0 || timer.interval < 0 ||
	    (timer.clock != CLOCK_REALTIME && timer.clock != CLOCK_MONOTONIC &&
	     timer.clock != CLOCK_BOOTTIME))
		return -EBADMSG;

	autoclose int fd = check(timerfd_create((clockid_t)timer.clock, TFD_CLOEXEC));
	const int err = fd < 0 ? fd : arm(fd, &timer);
	return err < 0 ? err : take_fd(&fd);
}

const struct file_kind timerfd_kind = { .save = save_timerfd, .load = load_timerfd };

static int save_signalfd(struct saving *saving, const struct descriptor *descriptor, int fd,
			 struct buf *fields)
{
	autobuf struct buf info = { 0 };
	uint64_t mask = 0;
	const int err = descriptor_read_info(descriptor, &info);

	if (err < 0 || procfs_field(info.data, "sigmask", 16, &mask) < 0)
		return err < 0 ? err : -ENOTSUP;
	buf_put_u64(fields, mask);
	return 0;
}

/* It gives the signals of whoever reads it, not of who made it. */
static int load_signalfd(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const uint64_t mask = reader_u64(fields);

	if (reader_finish(fields) < 0)
		return -EBADMSG;
	return (int)check_long(syscall(__NR_signalfd4, -1, &mask, sizeof(mask), SFD_CLOEXEC));
}

const struct file_kind signalfd_kind = { .save = save_signalfd, .load = load_signalfd };
