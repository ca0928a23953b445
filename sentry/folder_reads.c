#include "sentry/folder_reads.h"

#include "fs/handle.h"
#include "platform/procfs.h"
#include "sentry/sys/args.h"
#include "sentry/task.h"

/* Enough for a runtime that sets up its poller and its buffers between the open and the read. */
#define CALLS_FOLLOWED 32

static bool is_folder(const struct stat *st)
{
	const struct handle *handle = handle_find(st->st_dev, st->st_ino);

	return handle && handle->kind == HANDLE_DIRECTORY;
}

static bool correct_result(struct tracee *tracee, const struct syscall *call, long *result)
{
	struct folder_reads *reads = &task_of(tracee)->folder_reads;
	int fd = int_arg(call, 0);
	struct stat st;

	switch (call->nr) {
	case __NR_read:
	case __NR_readv:
	case __NR_pread64:
	case __NR_preadv:
	case __NR_preadv2:
	case __NR_copy_file_range:
		if (*result == -EBADF && procfs_stat_fd(tracee->tid, fd, &st) == 0 &&
		    is_folder(&st))
			*result = -EISDIR;
		break;
	case __NR_dup2:
	case __NR_dup3:
		/* A shell's redirection goes on with the copy, and closes the original. */
		if (fd == reads->fd && *result >= 0)
			reads->fd = (int)*result;
		break;
	case __NR_close:
	case __NR_getdents:
	case __NR_getdents64:
		if (fd == reads->fd)
			return false;
		break;
	default:
		break;
	}
	return --reads->calls_left > 0;
}

static long opened(struct tracee *tracee, long fd)
{
	if (fd >= 0) {
		task_of(tracee)->folder_reads = (struct folder_reads){ (int)fd, CALLS_FOLLOWED };
		follow_results(tracee, correct_result);
	}
	return fd;
}

bool folder_reads_likely(int fd, int flags)
{
	struct stat st;

	return fd >= 0 && !(flags & (O_DIRECTORY | O_PATH)) && fstat(fd, &st) == 0 &&
	       is_folder(&st);
}

long folder_reads_install(struct tracee *tracee, int fd, int flags)
{
	return trap_install_fd(tracee, fd, -1, flags, opened);
}
