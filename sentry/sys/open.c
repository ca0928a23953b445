#include "fs/overlay.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"
#include "sentry/terminal.h"

#include <linux/openat2.h>
#include <sys/mman.h>

/* glibc defines O_LARGEFILE as 0 here, but the kernel accepts its own bit. */
#define KERNEL_O_LARGEFILE 0100000
#define OPEN_FLAGS                                                                               \
	(O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC |    \
	 O_ASYNC | O_DIRECT | KERNEL_O_LARGEFILE | O_NOFOLLOW | O_NOATIME | O_CLOEXEC | O_PATH | \
	 O_TMPFILE)
#define PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CREATING_FLAGS (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define RESOLVE_FLAGS                                                                      \
	(RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH | \
	 RESOLVE_IN_ROOT)

#define MEMFD_NAME_SIZE 250

static long open_path(struct task *task, int dirfd, guest_addr name,
		      const struct open_request *request)
{
	struct guest_path path;
	int err = task_read_path(task, dirfd, name, &path);

	if (err == 0 && request->flags & (O_EXCL | O_TRUNC))
		err = trap_commit(&task->tracee);
	if (err < 0)
		return err;

	audit_open(request->flags);

	int fd = vfs_open(&task->actor, &path, request);
	if (folder_reads_likely(fd, request->flags))
		return folder_reads_install(&task->tracee, fd, request->flags);
	return terminal_install_fd(task, fd, request->flags);
}

static long open_at(struct task *task, int dirfd, guest_addr name, uint64_t flags, uint64_t mode)
{
	const struct open_request request = {
		.flags = (int)(flags & (flags & O_PATH ? PATH_FLAGS : OPEN_FLAGS)),
		.mode = (mode_t)mode,
	};

	return open_path(task, dirfd, name, &request);
}

long sys_open(struct task *task, const struct syscall *call)
{
	return open_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2]);
}

long sys_openat(struct task *task, const struct syscall *call)
{
	return open_at(task, int_arg(call, 0), call->arg[1], call->arg[2], call->arg[3]);
}

long sys_creat(struct task *task, const struct syscall *call)
{
	return open_at(task, AT_FDCWD, call->arg[0], O_CREAT | O_WRONLY | O_TRUNC, call->arg[1]);
}

static int read_open_how(const struct task *task, guest_addr from, uint64_t size,
			 struct open_how *how)
{
	char bytes[GUEST_PAGE_SIZE];

	if (size < sizeof(*how))
		return -EINVAL;
	if (size > sizeof(bytes))
		return -E2BIG;
	if (task_read(task, from, bytes, size) < 0)
		return -EFAULT;
	for (size_t i = sizeof(*how); i < size; i++) {
		if (bytes[i])
			return -E2BIG;
	}
	memcpy(how, bytes, sizeof(*how));
	return 0;
}

long sys_openat2(struct task *task, const struct syscall *call)
{
	struct open_how how;
	int err = read_open_how(task, call->arg[2], call->arg[3], &how);

	if (err < 0)
		return err;
	if (how.flags & ~(uint64_t)(how.flags & O_PATH ? PATH_FLAGS : OPEN_FLAGS) ||
	    how.mode & ~(uint64_t)(how.flags & CREATING_FLAGS ? ALLPERMS : 0) ||
	    how.resolve & ~(uint64_t)(RESOLVE_FLAGS | RESOLVE_CACHED) ||
	    (how.resolve & RESOLVE_BENEATH && how.resolve & RESOLVE_IN_ROOT))
		return -EINVAL;
	if (how.resolve & RESOLVE_CACHED && how.flags & (CREATING_FLAGS | O_TRUNC))
		return -EAGAIN;

	const struct open_request request = { (int)how.flags, (mode_t)how.mode,
					      how.resolve & RESOLVE_FLAGS };
	return open_path(task, int_arg(call, 0), call->arg[1], &request);
}

long sys_memfd_create(struct task *task, const struct syscall *call)
{
	unsigned int flags = (unsigned int)call->arg[1];
	char name[MEMFD_NAME_SIZE];
	int err = guest_read_string(task->tracee.tid, call->arg[0], name, sizeof(name));

	if (err < 0)
		return err == -ENAMETOOLONG ? -EINVAL : err;
	/* Huge pages are a pool of the host's, which no limit here would count. */
	if (flags & MFD_HUGETLB)
		return -EINVAL;

	int fd = check(memfd_create(name, flags | MFD_CLOEXEC));
	if (fd >= 0)
		fd = overlay_adopt_memfd(fd, name, &task->actor);
	return trap_install_fd(&task->tracee, fd, -1, flags & MFD_CLOEXEC ? O_CLOEXEC : 0, NULL);
}
