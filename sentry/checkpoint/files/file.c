/* Open regular files, plain devices, folders and O_PATH descriptors. */
#include "fs/device.h"
#include "fs/standin.h"
#include "sentry/checkpoint/files/descriptor.h"

#define STANDIN_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_NOATIME)

/* Those of "." and "..", which no order concerns. */
#define DOT_POSITIONS 2

/* With no `saver` it only checks. */
static int name_inode(struct saver *saver, const struct descriptor *descriptor, inode_id *id,
		      struct buf *why)
{
	const struct handle *handle = descriptor_handle(descriptor);

	if (!handle)
		return saver ? -ESTALE : 0;

	autonode struct node *node = node_get(handle->node);
	const struct held_file file = { descriptor->task, node, descriptor->dev, descriptor->ino,
					false };
	/* What a guest writes to in /proc is in memory too, but has to be opened anew. */
	const bool is_setting = (descriptor->flags & O_ACCMODE) != O_RDONLY &&
				!handle->is_content && !node->ops->watch_host;

	if (descriptor->type != FILE_INODE || is_setting)
		return inode_save_node(saver, descriptor->task, node, id, why);
	return inode_save_file(saver, &file, id, why);
}

/* Programs take away their own rights to what they hold open. In a share, the host enforces that.
 */
static bool has_lost_access(const struct descriptor *descriptor)
{
	const struct handle *handle = descriptor_handle(descriptor);
	const int want = access_of(descriptor->flags);

	if (!handle || !handle->node->ops->watch_host || descriptor->type != FILE_INODE ||
	    geteuid() == 0 || handle->node->attr.nlink == 0)
		return false;

	const mode_t mode = handle->node->attr.mode;
	return want & ~(mode | mode >> 3 | mode >> 6);
}

static int check_inode(const struct descriptor *descriptor, struct buf *why)
{
	inode_id id;
	const int err = name_inode(NULL, descriptor, &id, why);

	if (err < 0 || !has_lost_access(descriptor))
		return err;
	return inode_refuse(why, descriptor->task, descriptor_handle(descriptor)->node,
			    "whose mode would keep it from being opened again; change that");
}

static int save_inode(struct saving *saving, const struct descriptor *descriptor, int fd,
		      struct buf *fields)
{
	inode_id id = NO_INODE;
	const int err = name_inode(saving->saver, descriptor, &id, &saving->saver->why);

	buf_put_u32(fields, id);
	return err;
}

static int load_inode(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const inode_id id = reader_u32(fields);

	return reader_finish(fields) < 0 ? -EBADMSG : inode_open(loader, id, file->flags);
}

const struct file_kind inode_kind = { .check = check_inode,
				      .save = save_inode,
				      .load = load_inode };

static int check_device(const struct descriptor *descriptor, struct buf *why)
{
	if (device_name(minor(descriptor->rdev)))
		return 0;
	return descriptor_refuse(why, descriptor, "a device that the sandbox lacks; close it");
}

static int save_device(struct saving *saving, const struct descriptor *descriptor, int fd,
		       struct buf *fields)
{
	buf_put_u32(fields, minor(descriptor->rdev));
	return 0;
}

int device_open_minor(struct loader *loader, unsigned int minor, int flags)
{
	const char *name = device_name(minor);

	if (!name)
		return -EBADMSG;

	autofree char *path = xasprintf("/dev/%s", name);
	return inode_open_device(loader, path, flags);
}

static int load_device(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const uint32_t number = reader_u32(fields);

	return reader_finish(fields) < 0 ? -EBADMSG
					 : device_open_minor(loader, number, file->flags);
}

const struct file_kind device_kind = { .check = check_device,
				       .save = save_device,
				       .load = load_device };

static int save_standin(struct saving *saving, const struct descriptor *descriptor, int fd,
			struct buf *fields)
{
	inode_id id = NO_INODE;
	const int err = name_inode(saving->saver, descriptor, &id, &saving->saver->why);
	const struct handle *handle = descriptor_handle(descriptor);

	if (err < 0)
		return err;
	buf_put_u32(fields, id);
	buf_put_u32(fields, (uint32_t)handle->open_flags);
	if (descriptor->type == FILE_PATH)
		return 0;
	buf_put_u32(fields, handle->lockable);
	return descriptor->position > DOT_POSITIONS
		       ? inode_save_listing(saving->saver, handle->node, id)
		       : 0;
}

static int load_folder(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	struct node *dir = inodes_node(reader_u32(fields));
	const int flags = (int)reader_u32(fields) & STANDIN_FLAGS & ~O_PATH;
	const bool lockable = reader_u32(fields);

	if (reader_finish(fields) < 0 || !dir || !S_ISDIR(dir->attr.mode) || handle_table_full())
		return -EBADMSG;

	const int err = inode_permit(loader, dir, R_OK);
	if (err < 0)
		return err;
	return lockable ? standin_open_lockable(dir, flags)
			: standin_open(dir, HANDLE_DIRECTORY, flags);
}

const struct file_kind folder_kind = { .check = check_inode,
				       .save = save_standin,
				       .load = load_folder };

static int load_path(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	struct node *node = inodes_node(reader_u32(fields));
	const int flags = (int)reader_u32(fields) & STANDIN_FLAGS;

	if (reader_finish(fields) < 0 || !node || handle_table_full())
		return -EBADMSG;
	return standin_open(node, HANDLE_PATH, flags | O_PATH);
}

const struct file_kind path_kind = { .check = check_inode,
				     .save = save_standin,
				     .load = load_path };
