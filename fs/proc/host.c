/* Reads the host's namesakes of pseudo files. Nothing here opens one for writing. */
#include "fs/handle.h"
#include "fs/proc/pseudo.h"
#include "fs/proc/snapshot.h"

#include <dirent.h>
#include <fcntl.h>

static int host_root(const struct mount *mount)
{
	return container_of(mount, const struct pseudo_fs, mount)->host_root();
}

static int open_namesake(const struct pseudo_node *self, int flags)
{
	int root = host_root(self->node.mount);

	if (root < 0)
		return root;
	return check(openat(root, self->host_path, O_RDONLY | O_NOCTTY | O_CLOEXEC | flags));
}

bool pseudo_host_has(const struct mount *mount, const char *host_path)
{
	struct stat st;

	return fstatat(host_root(mount), host_path, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

int pseudo_list_host(const struct pseudo_request *dir, const char *prefix, struct buf *numbers)
{
	autoclose int fd = open_namesake(dir->node, O_DIRECTORY);

	if (fd < 0)
		return fd;

	DIR *stream = fdopendir(fd);

	if (!stream)
		return last_error();
	take_fd(&fd);
	for (const struct dirent *entry; (entry = readdir(stream));) {
		const char *digits = skip_prefix(entry->d_name, prefix);
		int number = digits ? parse_index(digits) : -EINVAL;

		if (number >= 0)
			buf_put_u32(numbers, (uint32_t)number);
	}
	closedir(stream);
	return 0;
}

const struct pseudo_series pseudo_host_series = { .list = pseudo_list_host };

int pseudo_read_host(const struct pseudo_request *request, struct buf *out)
{
	autoclose int fd = open_namesake(request->node, 0);

	if (fd < 0)
		return fd;

	int err = buf_read_all(out, fd, SNAPSHOT_MAX_SIZE);

	return err == -EFBIG ? -ENOMEM : err;
}

int pseudo_open_host(const struct pseudo_request *request, int flags)
{
	autoclose int fd = open_namesake(request->node, flags & O_NONBLOCK);

	if (fd < 0)
		return fd;

	int err = handle_new(&request->node->node, fd, false);

	return err < 0 ? err : take_fd(&fd);
}
