#include "sentry/rootfs.h"

#include "fs/image.h"
#include "fs/overlay.h"
#include "sentry/sandbox.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/utsname.h>

static int map_attributes(int folder)
{
	autoclose int fd = check(openat(folder, IMAGE_ATTRIBUTES, O_RDONLY | O_CLOEXEC));
	struct stat st;

	if (fd < 0)
		return fd;
	if (fstat(fd, &st) < 0)
		return last_error();

	const void *data = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	return data == MAP_FAILED ? last_error() : image_load(data, (size_t)st.st_size);
}

static int open_unpacked(const char *path)
{
	/* Never closed: its lock keeps the image in the cache while the sandbox lives. */
	int folder = check(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	int err = folder < 0 ? folder : check(flock(folder, LOCK_SH | LOCK_NB));

	if (err == 0)
		err = map_attributes(folder);
	return err < 0 ? err : check(openat(folder, IMAGE_TREE, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

int rootfs_open(const struct rootfs_spec *spec)
{
	const char *path = spec->kind == ROOTFS_HOST ? "/" : spec->path;
	const bool unpacked = spec->kind == ROOTFS_UNPACKED;
	int fd = unpacked ? open_unpacked(path)
			  : check(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));

	if (fd < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "cannot use '%s' as the root: %s; %s", path,
			     strerror(-fd),
			     unpacked ? "run runsbx prune, to have it unpacked again"
				      : "give --rootfs a folder that you can enter");
	return fd;
}

struct mount *rootfs_new_hosts(const struct actor *actor)
{
	struct mount *mount = memory_fs_new("tmpfs", S_IFREG | 0644);
	autoclose int fd = mount->root->ops->open(mount->root, actor, O_WRONLY);
	struct utsname host = { 0 };

	(void)uname(&host);

	autofree char *text = xasprintf("127.0.0.1\tlocalhost\n"
					"::1\tlocalhost ip6-localhost ip6-loopback\n"
					"127.0.1.1\t%s\n",
					host.nodename);
	int err = fd < 0 ? fd : write_all(fd, text, strlen(text));
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "cannot make /etc/hosts (%s); allow memfd_create",
			     strerror(-err));
	return mount;
}
