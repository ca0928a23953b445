#include "fs/layer.h"
#include "sentry/checkpoint/core.h"
#include "sentry/checkpoint/files/inode.h"

#include <linux/limits.h>

/* A working folder that was removed comes back as another such, which had this name. */
#define REMOVED_FOLDER "#"

static const struct cred *required;

void persona_require(const struct cred *cred)
{
	required = cred;
}

void persona_put_path(struct buf *out, struct node *node)
{
	char path[PATH_MAX];

	if (!node || locate_node(node, path) < 0)
		path[0] = '\0';
	buf_put_string(out, path);
}

int persona_find(const struct loader *loader, const char *path, unsigned int flags,
		 struct node **out)
{
	struct guest_path name;
	const int err = guest_path_set(&name, path);

	return err < 0 ? err : vfs_lookup(loader->actor, &name, flags, out);
}

static void put_cred(struct buf *out, const struct cred *cred)
{
	buf_append(out, &cred->uid, sizeof(cred->uid));
	buf_append(out, &cred->gid, sizeof(cred->gid));
	buf_put_u64(out, cred->cap_effective);
	buf_put_u64(out, cred->cap_permitted);
	buf_put_u64(out, cred->cap_inheritable);
	buf_put_u64(out, cred->cap_bounding);
	buf_put_u64(out, cred->cap_ambient);
	buf_put_u32(out, cred->securebits);
	buf_put_u32(out, (uint32_t)cred->group_count);
	buf_append(out, cred->groups, cred->group_count * sizeof(*cred->groups));
}

static struct cred *read_cred(struct reader *in)
{
	struct cred *cred = cred_new(0, 0);

	reader_copy(in, &cred->uid, sizeof(cred->uid));
	reader_copy(in, &cred->gid, sizeof(cred->gid));
	cred->cap_effective = reader_u64(in) & CRED_ALL_CAPS;
	cred->cap_permitted = reader_u64(in) & CRED_ALL_CAPS;
	cred->cap_inheritable = reader_u64(in) & CRED_ALL_CAPS;
	cred->cap_bounding = reader_u64(in) & CRED_ALL_CAPS;
	cred->cap_ambient = reader_u64(in) & CRED_ALL_CAPS;
	cred->securebits = reader_u32(in);

	const uint32_t count = reader_u32(in);
	in->failed |= count > NGROUPS_MAX;

	autofree gid_t *groups = xcalloc(in->failed ? 1 : count + 1, sizeof(*groups));
	reader_copy(in, groups, count * sizeof(*groups));
	cred_set_groups(cred, groups, in->failed ? 0 : count);
	return cred;
}

static bool is_within(const struct cred *cred, const struct cred *bound)
{
	for (size_t i = 0; i < cred->group_count; i++) {
		if (!cred_in_group(bound, cred->groups[i]))
			return false;
	}
	return memcmp(&cred->uid, &bound->uid, sizeof(cred->uid)) == 0 &&
	       memcmp(&cred->gid, &bound->gid, sizeof(cred->gid)) == 0 &&
	       !(cred->cap_effective | cred->cap_permitted | cred->cap_ambient);
}

/* The oldest thread of the process that has the same folders and umask for good. */
static const struct task *first_sharer(const struct task *task)
{
	list_for_each(other, &task->process->tasks, struct task, sibling) {
		if (other->actor.fs == task->actor.fs)
			return other;
	}
	return task;
}

/* By a guest, or by the host. */
static bool is_removed(struct node *folder)
{
	const int err = node_refresh(folder);

	return folder->unlinked || err == -ENOENT || err == -ESTALE || folder->attr.nlink == 0;
}

int persona_check(const struct task *task, struct buf *why)
{
	const struct fs_context *fs = task->actor.fs;
	autobuf struct buf root = { 0 };
	autobuf struct buf cwd = { 0 };

	if (first_sharer(task) != task)
		return 0;
	persona_put_path(&root, fs->root);
	persona_put_path(&cwd, fs->cwd);
	if (root.data[0] && (cwd.data[0] || is_removed(fs->cwd)))
		return 0;
	return state_refuse_process(
		why, task->process,
		"has a root or working folder that no path leads to; let it leave that");
}

void persona_put(struct buf *out, const struct task *task)
{
	const struct task *sharer = first_sharer(task);

	put_cred(out, task->actor.cred);
	buf_put_u32(out, sharer == task ? 0 : (uint32_t)pid_to_guest(sharer->tracee.tid));
	if (sharer != task)
		return;
	persona_put_path(out, task->actor.fs->root);
	persona_put_path(out, task->actor.fs->cwd);
	buf_put_u32(out, task->actor.fs->umask);
}

static int make_removed_folder(struct node **out)
{
	const struct attr attr = { .mode = S_IFDIR | 0755 };

	return layer_make_unlinked(locate_root(), REMOVED_FOLDER, &attr, -1, out);
}

static int find_folder(struct loader *loader, const struct task *task, const char *path,
		       struct node **out)
{
	int err = path[0] ? persona_find(loader, path, WALK_FOLLOW | WALK_DIRECTORY, out) : 0;

	/* A folder of /proc goes with its process. */
	if (!path[0] || (err == -ENOENT && skip_prefix(path, "/proc/")))
		err = make_removed_folder(out);
	if (err == 0)
		return 0;
	return state_refuse(
		&loader->why,
		"process %d was in the folder '%s', which it cannot have again (%s); give "
		"the flags that the sandbox had",
		pid_to_guest(task->process->pid), path[0] ? path : "(deleted)", strerror(-err));
}

static int read_folders(struct loader *loader, struct reader *in, const struct task *task,
			struct fs_context **out)
{
	const char *root_path = reader_string(in), *cwd_path = reader_string(in);
	const mode_t mask = reader_u32(in) & ACCESSPERMS;
	autonode struct node *root = NULL;
	autonode struct node *cwd = NULL;
	int err = in->failed ? -EBADMSG : find_folder(loader, task, root_path, &root);

	if (err == 0)
		err = find_folder(loader, task, cwd_path, &cwd);
	if (err == 0)
		*out = fs_context_new(root, cwd, mask);
	return err;
}

static int share_folders(const struct task *task, uint32_t guest_tid, struct fs_context **out)
{
	const struct task *sharer = task_find(pid_to_host((pid_t)guest_tid));

	if (!sharer || sharer->process != task->process)
		return -EBADMSG;
	*out = sharer->actor.fs;
	(*out)->refs++;
	return 0;
}

int persona_load(struct loader *loader, struct reader *in, struct task *task)
{
	struct fs_context *fs = NULL;

	task_set_cred(task, read_cred(in));
	if (!in->failed && required && !is_within(task->actor.cred, required))
		return state_refuse(
			&loader->why,
			"process %d ran as user %u or with capabilities, which --user does "
			"not give; name that user, or add --any-user",
			pid_to_guest(task->process->pid), task->actor.cred->uid.effective);

	const uint32_t sharer = reader_u32(in);
	const int err =
		sharer ? share_folders(task, sharer, &fs) : read_folders(loader, in, task, &fs);
	if (err < 0)
		return err;
	fs_context_put(task->actor.fs);
	task->actor.fs = fs;
	return 0;
}
