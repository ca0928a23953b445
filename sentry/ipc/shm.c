/* Shared memory segments, a memfd each: shmget() and shmctl(). */
#include "sentry/ipc/shm.h"

#include "fs/quota.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <sys/mman.h>
#include <sys/shm.h>

#define MAX_SEGMENTS 4096

/* Sealed, since another thread can get at the descriptor that shmat() lends. */
static int make_memory(key_t key, uint64_t span, struct stat *st)
{
	char name[16];

	format_into(name, sizeof(name), "SYSV%08x", (unsigned int)key);
	autoclose int fd = check(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	if (fd < 0)
		return -ENFILE;
	if (ftruncate(fd, (off_t)span) < 0 || fstat(fd, st) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return -ENOMEM;
	return take_fd(&fd);
}

static int create(pid_t creator, key_t key, uint64_t size, struct ipc_object **out)
{
	struct content *content;
	struct stat st;

	if (size == 0 || size > GUEST_ADDRESS_END)
		return -EINVAL;
	uint64_t span = ALIGN_UP(size, GUEST_PAGE_SIZE);
	if (quota_check(span) < 0)
		return -ENOSPC;
	int fd = make_memory(key, span, &st);
	int err = fd < 0 ? fd : content_adopt(fd, &content);
	if (err < 0)
		return err;

	struct segment *segment = xcalloc(1, sizeof(*segment));
	segment->content = content;
	segment->dev = st.st_dev;
	segment->ino = st.st_ino;
	segment->size = size;
	segment->creator = creator;
	quota_set(&segment->charged, span);
	*out = &segment->object;
	return 0;
}

static uint64_t size_of(const struct ipc_object *object)
{
	return segment_of(object)->size;
}

static struct ipc_object *slots[MAX_SEGMENTS];
struct ipc_table shm_table = {
	.slots = slots,
	.capacity = MAX_SEGMENTS,
	.mode_flags = SHM_DEST | SHM_LOCKED,
	.create = create,
	.size = size_of,
};

long sys_shmget(struct task *task, const struct syscall *call)
{
	int flags = int_arg(call, 2);

	/* Huge pages are a pool of the host's. Programs fall back when it seems empty. */
	if (flags & SHM_HUGETLB)
		return -ENOMEM;
	return ipc_get(&shm_table, task, int_arg(call, 0), call->arg[1], flags);
}

int segment_find(const struct task *task, int id, int want, struct segment **out)
{
	struct ipc_object *object;
	int err = ipc_find(&shm_table, task, id, want, &object);

	if (err < 0)
		return err;
	*out = segment_of(object);
	return 0;
}

static void destroy_if_due(struct segment *segment)
{
	if (segment->attachments > 0 || !(segment->object.perm.mode & SHM_DEST))
		return;
	ipc_remove(&shm_table, &segment->object);
	content_free(segment->content);
	quota_set(&segment->charged, 0);
	free(segment);
}

void segment_put(struct segment *segment)
{
	segment->attachments--;
	destroy_if_due(segment);
}

static int remove_segment(const struct task *task, int id)
{
	struct ipc_object *object;
	int err = ipc_find_owned(&shm_table, task, id, &object);

	if (err < 0)
		return err;
	object->perm.mode |= SHM_DEST;
	ipc_make_private(&shm_table, object);
	destroy_if_due(segment_of(object));
	return 0;
}

static int set_status(const struct task *task, int id, guest_addr from)
{
	struct ipc_object *object;
	struct shmid_ds status;

	if (task_read(task, from, &status, sizeof(status)) < 0)
		return -EFAULT;
	int err = ipc_find_owned(&shm_table, task, id, &object);
	return err < 0 ? err : ipc_set(object, &status.shm_perm);
}

static int get_status(const struct task *task, int id, int command, guest_addr to)
{
	struct ipc_object *object;
	int want = command == SHM_STAT_ANY ? 0 : IPC_READ;
	int err = command == IPC_STAT ? ipc_find(&shm_table, task, id, want, &object)
				      : ipc_find_slot(&shm_table, task, id, want, &object);

	if (err < 0)
		return err;
	const struct segment *segment = segment_of(object);
	const struct shmid_ds status = {
		.shm_perm = object->perm,
		.shm_segsz = segment->size,
		.shm_atime = segment->atime,
		.shm_dtime = segment->dtime,
		.shm_ctime = object->ctime,
		.shm_cpid = segment->creator,
		.shm_lpid = segment->last_user,
		.shm_nattch = segment->attachments,
	};
	err = task_write(task, to, &status, sizeof(status));
	return err < 0 || command == IPC_STAT ? err : object->id;
}

/* Only the flag changes: a guest does not get to pin the host's memory. */
static int set_locked(const struct task *task, int id, bool locked)
{
	struct ipc_object *object;
	int err = ipc_find(&shm_table, task, id, 0, &object);

	if (err < 0)
		return err;
	if (!ipc_owned_by(object, task) && !cred_capable(task->actor.cred, CAP_IPC_LOCK))
		return -EPERM;
	object->perm.mode = (object->perm.mode & ~(mode_t)SHM_LOCKED) | (locked ? SHM_LOCKED : 0);
	return 0;
}

static int get_limits(const struct task *task, guest_addr to)
{
	const struct shminfo limits = {
		.shmmax = quota_limit(),
		.shmmin = 1,
		.shmmni = MAX_SEGMENTS,
		.shmseg = SHM_MAX_ATTACHMENTS,
		.shmall = quota_limit() / GUEST_PAGE_SIZE,
	};

	return ipc_write_info(&shm_table, task, to, &limits, sizeof(limits));
}

static uint64_t resident_bytes(const struct segment *segment)
{
	struct stat st;

	return content_stat(segment->content, &st) < 0 ? 0 : (uint64_t)st.st_blocks * S_BLKSIZE;
}

static int get_usage(const struct task *task, guest_addr to)
{
	struct shm_info usage;

	/* It has padding. */
	memset(&usage, 0, sizeof(usage));
	usage.used_ids = shm_table.count;
	for (int i = 0; i < shm_table.end; i++) {
		if (!slots[i])
			continue;
		usage.shm_tot += segment_span(segment_of(slots[i])) / GUEST_PAGE_SIZE;
		usage.shm_rss += resident_bytes(segment_of(slots[i])) / GUEST_PAGE_SIZE;
	}
	return ipc_write_info(&shm_table, task, to, &usage, sizeof(usage));
}

long sys_shmctl(struct task *task, const struct syscall *call)
{
	int id = int_arg(call, 0), command = int_arg(call, 1);

	if (id < 0)
		return -EINVAL;
	switch (command) {
	case IPC_STAT:
		shm_forget_unmapped(task);
		return get_status(task, id, command, call->arg[2]);
	case SHM_STAT:
	case SHM_STAT_ANY:
		return get_status(task, id, command, call->arg[2]);
	case IPC_SET:
		return set_status(task, id, call->arg[2]);
	case IPC_RMID:
		shm_forget_unmapped(task);
		return remove_segment(task, id);
	case SHM_LOCK:
	case SHM_UNLOCK:
		return set_locked(task, id, command == SHM_LOCK);
	case IPC_INFO:
		return get_limits(task, call->arg[2]);
	case SHM_INFO:
		return get_usage(task, call->arg[2]);
	default:
		return -EINVAL;
	}
}

void shm_print(struct buf *out)
{
	buf_printf(out, "       key      shmid perms                  size  cpid  lpid nattch   uid"
			"   gid  cuid  cgid      atime      dtime      ctime"
			"                   rss                  swap\n");
	for (int i = 0; i < shm_table.end; i++) {
		if (!slots[i])
			continue;
		const struct segment *segment = segment_of(slots[i]);
		const struct ipc_perm *perm = &slots[i]->perm;

		buf_printf(out, "%10d %10d  %4o %21lu %5d %5d  %5lu", perm->__key, slots[i]->id,
			   perm->mode, segment->size, segment->creator, segment->last_user,
			   segment->attachments);
		buf_printf(out, " %5u %5u %5u %5u %10ld %10ld %10ld %21lu %21d\n", perm->uid,
			   perm->gid, perm->cuid, perm->cgid, segment->atime, segment->dtime,
			   slots[i]->ctime, resident_bytes(segment), 0);
	}
}
