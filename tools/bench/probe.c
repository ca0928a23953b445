/*
 * probe KIND COUNT: does something COUNT times, and prints how many nanoseconds that took. It keeps
 * what it made until its input ends.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FILES_PER_FOLDER 100

static void *wait_for_end(void *unused)
{
	char byte;

	while (read(STDIN_FILENO, &byte, 1) > 0)
		;
	return NULL;
}

static int ask(long step)
{
	struct stat st;

	return stat("/usr/include/stdio.h", &st);
}

static int make_file(const char *path)
{
	struct stat st;
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return fd < 0 || close(fd) < 0 ? -1 : stat(path, &st);
}

static int fill_tree(long step)
{
	char path[64];

	(void)snprintf(path, sizeof(path), "%ld", step / FILES_PER_FOLDER);
	if (step % FILES_PER_FOLDER == 0 && mkdir(path, 0755) < 0)
		return -1;
	(void)snprintf(path, sizeof(path), "%ld/%ld", step / FILES_PER_FOLDER, step);
	return make_file(path);
}

static int fill_folder(long step)
{
	char path[32];

	(void)snprintf(path, sizeof(path), "%ld", step);
	return make_file(path);
}

static int add_process(long step)
{
	pid_t pid = fork();

	if (pid != 0)
		return pid;
	wait_for_end(NULL);
	_exit(0);
}

static int add_thread(long step)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, wait_for_end, NULL) == 0 ? 0 : -1;
}

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	static const struct kind {
		const char *name;
		int (*step)(long step);
	} kinds[] = {
		{ "stat", ask },           { "files", fill_tree },       { "folder", fill_folder },
		{ "threads", add_thread }, { "processes", add_process }, { NULL, NULL },
	};
	const struct kind *kind = kinds;

	while (argc == 3 && kind->name && strcmp(kind->name, argv[1]) != 0)
		kind++;
	if (argc != 3 || !kind->name)
		errx(2, "usage: probe KIND COUNT");

	long count = strtol(argv[2], NULL, 10);
	long long start = now();

	for (long step = 0; step < count; step++) {
		if (kind->step(step) < 0)
			err(1, "step %ld", step);
	}
	dprintf(STDOUT_FILENO, "%lld\n", now() - start);
	wait_for_end(NULL);
	return 0;
}
