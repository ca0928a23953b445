#include "fs/device.h"

#include "fs/handle.h"
#include "fs/overlay.h"
#include "fs/refusal.h"
#include "fs/vfs.h"

#include <sys/sysmacros.h>

#define MEMORY_MAJOR 1

struct plain_device {
	const char *name;
	unsigned int minor;
};

/* The host's own serve as they are: they hold no state, and their ioctls are refused. */
static const struct plain_device plain_devices[] = {
	{ "null", 3 }, { "zero", 5 }, { "full", 7 }, { "random", 8 }, { "urandom", 9 },
};

static const struct {
	const char *name, *target;
} links[] = {
	{ "fd", "/proc/self/fd" },
	{ "stdin", "/proc/self/fd/0" },
	{ "stdout", "/proc/self/fd/1" },
	{ "stderr", "/proc/self/fd/2" },
};

static struct list drivers;

void driver_register(struct driver *driver)
{
	list_append(&drivers, &driver->link);
}

int device_open(struct node *node, const struct actor *actor, int flags)
{
	dev_t rdev = node->attr.rdev;

	if (node->inert) {
		refuse_inert(node);
		return -EACCES;
	}
	list_for_each(driver, &drivers, struct driver, link) {
		if (S_ISCHR(node->attr.mode) && major(rdev) == driver->major &&
		    minor(rdev) >= driver->first_minor && minor(rdev) <= driver->last_minor)
			return driver->open(node, actor, flags);
	}
	return -ENXIO;
}

static int open_host_device(struct node *node, const char *name, int flags)
{
	char path[32];
	struct stat st;

	format_into(path, sizeof(path), "/dev/%s", name);
	autoclose int fd = check(
		open(path, (flags & (O_ACCMODE | O_APPEND | O_NONBLOCK)) | O_NOCTTY | O_CLOEXEC));
	if (fd < 0)
		return fd;
	/* On a damaged host, /dev/null may be a regular file. */
	if (fstat(fd, &st) < 0 || !S_ISCHR(st.st_mode) || major(st.st_rdev) != MEMORY_MAJOR)
		return -ENXIO;
	handle_new_for(node, &st, false);
	return take_fd(&fd);
}

const char *device_name(unsigned int minor)
{
	for (size_t i = 0; i < ARRAY_SIZE(plain_devices); i++) {
		if (minor == plain_devices[i].minor)
			return plain_devices[i].name;
	}
	return NULL;
}

static int open_plain(struct node *node, const struct actor *actor, int flags)
{
	const char *name = device_name(minor(node->attr.rdev));

	return name ? open_host_device(node, name, flags) : -ENXIO;
}

void dev_fs_add(struct mount *dev, const char *name, struct node_spec spec)
{
	autonode struct node *node = NULL;

	if (dev->root->ops->create(dev->root, name, &spec, &node) < 0)
		fatal("cannot make /dev/%s; raise --disk", name);
}

struct mount *dev_fs_new(void)
{
	static struct driver plain = { MEMORY_MAJOR, 0, UINT_MAX, open_plain, { 0 } };
	struct mount *dev = memory_fs_new("tmpfs", 0755);

	driver_register(&plain);
	for (size_t i = 0; i < ARRAY_SIZE(plain_devices); i++)
		dev_fs_add(dev, plain_devices[i].name,
			   (struct node_spec){
				   .mode = S_IFCHR | DEFFILEMODE,
				   .rdev = makedev(MEMORY_MAJOR, plain_devices[i].minor) });
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		dev_fs_add(dev, links[i].name,
			   (struct node_spec){ .mode = S_IFLNK | ACCESSPERMS,
					       .target = links[i].target });
	return dev;
}
