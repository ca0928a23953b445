#include "platform/stub.h"

#include "platform/procfs.h"

#include <fcntl.h>
#include <sys/mman.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10
#endif

/* From x86_64/stub_image.S. */
extern const char stub_image[];
extern const uint64_t stub_image_size;

static struct stat stub;

int stub_create(void)
{
	const unsigned int flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
	autoclose int fd = check(memfd_create("runsbx-stub", flags | MFD_EXEC));

	/* Before Linux 6.3 there is no such flag, and every memfd can be executed. */
	if (fd == -EINVAL)
		fd = check(memfd_create("runsbx-stub", flags));
	if (fd < 0)
		return fd;
	int err = write_all(fd, stub_image, stub_image_size);
	if (err < 0)
		return err;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0 ||
	    fstat(fd, &stub) < 0)
		return last_error();
	return take_fd(&fd);
}

bool stub_is_program_of(pid_t pid)
{
	char path[32];
	struct stat st;

	format_into(path, sizeof(path), "%d/exe", pid);
	return fstatat(procfs_fd(), path, &st, 0) == 0 && st.st_dev == stub.st_dev &&
	       st.st_ino == stub.st_ino;
}
