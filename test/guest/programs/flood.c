/*
 * flood KIND AMOUNT: takes AMOUNT of something, a step at a time, and prints "full". It then keeps
 * it all until its input ends, so that a sampled limit has time to notice. With a third argument,
 * it prints each step's number, for measuring how far it got.
 */
#include "platform/util.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#define MEBIBYTE (1 << 20)
#define THREAD_STACK (128 << 10)

static char block[MEBIBYTE];

static void *await_end_of_input(void *unused)
{
	char byte;

	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
	return NULL;
}

static int add_process(int step)
{
	const pid_t pid = check(fork());

	if (pid == 0) {
		await_end_of_input(NULL);
		_exit(0);
	}
	return pid;
}

static int add_thread(int step)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, THREAD_STACK);

	const int err = -pthread_create(&thread, &small, await_end_of_input, NULL);
	pthread_attr_destroy(&small);
	return err;
}

static int map_and_touch(int flags)
{
	char *memory = mmap(NULL, MEBIBYTE, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return last_error();
	memset(memory, 1, MEBIBYTE);
	return 0;
}

static int add_anonymous(int step)
{
	return map_and_touch(MAP_PRIVATE);
}

static int add_shared(int step)
{
	return map_and_touch(MAP_SHARED);
}

/* Never mapped, so that it is in no process's resident set. */
static int add_to_memfd(int step)
{
	static int fd = -1;

	if (fd < 0)
		fd = check(memfd_create("flood", 0));
	return fd < 0 ? fd : write_all(fd, block, sizeof(block));
}

/* What is written to a setting lies in a memfd of the sentry's making. */
static int add_to_setting(int step)
{
	static int fd = -1;

	if (fd < 0)
		fd = check(open("/proc/self/comm", O_WRONLY));
	return fd < 0 ? fd : write_all(fd, block, sizeof(block));
}

static int write_new_file(int step, size_t size)
{
	autofree char *name = xasprintf("flood.%d", step);
	autoclose int fd = check(open(name, O_WRONLY | O_CREAT | O_EXCL, 0600));

	return fd < 0 ? fd : write_all(fd, block, size);
}

static int add_file(int step)
{
	return write_new_file(step, sizeof(block));
}

static int add_inode(int step)
{
	return write_new_file(step, 0);
}

/* Neither opens nor closes a file after the first step, so the sentry hears nothing of it. */
static int add_to_open_files(int step)
{
	static int fds[16];

	for (size_t i = 0; step == 1 && i < ARRAY_SIZE(fds); i++) {
		fds[i] = check(open(".", O_WRONLY | O_TMPFILE, 0600));
		if (fds[i] < 0)
			return fds[i];
	}
	return write_all(fds[(size_t)step % ARRAY_SIZE(fds)], block, sizeof(block));
}

/* Reading a hole through a mapping fills it, with no descriptor that could write. */
static int fill_holes(int step)
{
	const size_t most = 256UL * MEBIBYTE;
	static const volatile char *file;

	if (step == 1) {
		autoclose int fd = check(open("holes", O_RDONLY | O_CREAT | O_EXCL, 0600));

		if (fd < 0 || truncate("holes", (off_t)most) < 0)
			return last_error();
		file = mmap(NULL, most, PROT_READ, MAP_SHARED, fd, 0);
	}
	if (file == MAP_FAILED || (size_t)step * MEBIBYTE > most)
		return -ENOMEM;
	for (size_t at = 0; at < MEBIBYTE; at += 4096)
		(void)file[(size_t)(step - 1) * MEBIBYTE + at];
	return 0;
}

static int add_cpu_time(int step)
{
	struct timespec used;

	do {
		if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) < 0)
			return last_error();
	} while (used.tv_sec * NS_PER_SEC + used.tv_nsec < step * NS_PER_MS);
	return 0;
}

static const struct kind {
	const char *name;
	int (*add)(int step);
} kinds[] = {
	/* A step is one of them. */
	{ "processes", add_process },
	{ "threads", add_thread },
	{ "inodes", add_inode },
	/* A step is a mebibyte. */
	{ "anonymous", add_anonymous },
	{ "shared", add_shared },
	{ "memfd", add_to_memfd },
	{ "setting", add_to_setting },
	{ "files", add_file },
	{ "open-files", add_to_open_files },
	{ "holes", fill_holes },
	/* A step is a millisecond. */
	{ "cpu", add_cpu_time },
};

static const struct kind *find_kind(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (streq(kinds[i].name, name))
			return &kinds[i];
	}
	fatal("no such kind: %s", name);
}

int main(int argc, char **argv)
{
	if (argc < 3 || parse_index(argv[2]) < 0)
		fatal("usage: flood KIND AMOUNT [count]");

	const struct kind *kind = find_kind(argv[1]);
	const int amount = parse_index(argv[2]);

	memset(block, 1, sizeof(block));
	for (int step = 1; step <= amount; step++) {
		const int err = kind->add(step);

		if (err < 0)
			fatal("step %d of %s: %s", step, kind->name, strerror(-err));
		if (argc > 3)
			dprintf(STDOUT_FILENO, "%d\n", step);
	}
	dprintf(STDOUT_FILENO, "full\n");
	await_end_of_input(NULL);
	return 0;
}
