#include "sentry/ipc/object.h"

/* As on Linux, an id is a slot number below a sequence number, which tells a stale id. */
#define SLOT_BITS 15
#define SLOT_MASK ((1 << SLOT_BITS) - 1)

#define MAX_CHARGED_BYTES (64 << 20)

static size_t charged;

int ipc_charge(size_t bytes)
{
	if (bytes > MAX_CHARGED_BYTES - charged)
		return -ENOMEM;
	charged += bytes;
	return 0;
}

void ipc_refund(size_t bytes)
{
	charged -= bytes;
}

static bool is_owner(const struct ipc_perm *perm, const struct cred *cred)
{
	return cred->uid.effective == perm->uid || cred->uid.effective == perm->cuid;
}

int ipc_permission(const struct ipc_object *object, const struct task *task, int want)
{
	const struct ipc_perm *perm = &object->perm;
	const struct cred *cred = task->actor.cred;
	mode_t wanted = (mode_t)(want >> 6 | want >> 3 | want) & S_IRWXO, granted = perm->mode;

	if (is_owner(perm, cred))
		granted >>= 6;
	else if (cred_in_group(cred, perm->gid) || cred_in_group(cred, perm->cgid))
		granted >>= 3;
	return wanted & ~granted && !cred_capable(cred, CAP_IPC_OWNER) ? -EACCES : 0;
}

bool ipc_owned_by(const struct ipc_object *object, const struct task *task)
{
	return is_owner(&object->perm, task->actor.cred);
}

static uint64_t key_hash(key_t key)
{
	return hash_number((uint32_t)key, 0);
}

static struct ipc_object *find_key(const struct ipc_table *table, key_t key)
{
	hash_for_each_match(object, &table->by_key, key_hash(key), struct ipc_object, key_link) {
		if (object->perm.__key == key)
			return object;
	}
	return NULL;
}

/* Its `id` and key are set, and free. */
static void insert(struct ipc_table *table, struct ipc_object *object)
{
	const int slot = object->id & SLOT_MASK;

	table->slots[slot] = object;
	table->count++;
	table->end = MAX(table->end, slot + 1);
	if (object->perm.__key != IPC_PRIVATE)
		hash_insert(&table->by_key, &object->key_link, key_hash(object->perm.__key));
}

static int create(struct ipc_table *table, const struct task *task, key_t key, uint64_t size,
		  int flags)
{
	const struct cred *cred = task->actor.cred;
	struct ipc_object *object;
	int slot = table->count == table->end ? table->end : 0;

	if (table->count == table->capacity)
		return -ENOSPC;
	int err = table->create(ipc_pid(task), key, size, &object);
	if (err < 0)
		return err;

	while (table->slots[slot])
		slot++;
	object->perm.__key = key;
	object->perm.__seq = table->sequence++;
	object->perm.uid = object->perm.cuid = cred->uid.effective;
	object->perm.gid = object->perm.cgid = cred->gid.effective;
	object->perm.mode = (mode_t)flags & ACCESSPERMS;
	object->id = object->perm.__seq << SLOT_BITS | slot;
	object->ctime = time(NULL);
	insert(table, object);
	return object->id;
}

int ipc_get(struct ipc_table *table, const struct task *task, key_t key, uint64_t size, int flags)
{
	const struct ipc_object *object = find_key(table, key);

	if (!object && key != IPC_PRIVATE && !(flags & IPC_CREAT))
		return -ENOENT;
	if (!object)
		return create(table, task, key, size, flags);
	if (flags & IPC_CREAT && flags & IPC_EXCL)
		return -EEXIST;
	if (table->size && size > table->size(object))
		return -EINVAL;

	int err = ipc_permission(object, task, flags & ACCESSPERMS);
	return err < 0 ? err : object->id;
}

int ipc_find_slot(const struct ipc_table *table, const struct task *task, int slot, int want,
		  struct ipc_object **out)
{
	if (slot < 0 || (slot & SLOT_MASK) >= table->end || !table->slots[slot & SLOT_MASK])
		return -EINVAL;
	*out = table->slots[slot & SLOT_MASK];
	return ipc_permission(*out, task, want);
}

int ipc_find(const struct ipc_table *table, const struct task *task, int id, int want,
	     struct ipc_object **out)
{
	if (ipc_find_slot(table, task, id, 0, out) < 0 || (*out)->id != id)
		return -EINVAL;
	return ipc_permission(*out, task, want);
}

int ipc_find_owned(const struct ipc_table *table, const struct task *task, int id,
		   struct ipc_object **out)
{
	int err = ipc_find(table, task, id, 0, out);

	if (err < 0)
		return err;
	if (!ipc_owned_by(*out, task) && !cred_capable(task->actor.cred, CAP_SYS_ADMIN))
		return -EPERM;
	return 0;
}

int ipc_set(struct ipc_object *object, const struct ipc_perm *perm)
{
	if (perm->uid == (uid_t)-1 || perm->gid == (gid_t)-1)
		return -EINVAL;
	object->perm.uid = perm->uid;
	object->perm.gid = perm->gid;
	object->perm.mode = (object->perm.mode & ~(mode_t)ACCESSPERMS) | (perm->mode & ACCESSPERMS);
	object->ctime = time(NULL);
	return 0;
}

void ipc_make_private(struct ipc_table *table, struct ipc_object *object)
{
	if (object->perm.__key != IPC_PRIVATE)
		hash_remove(&table->by_key, &object->key_link);
	object->perm.__key = IPC_PRIVATE;
}

void ipc_remove(struct ipc_table *table, struct ipc_object *object)
{
	list_for_each(sleeper, &object->sleepers, struct ipc_sleeper, link)
		ipc_wake(sleeper, -EIDRM);
	ipc_make_private(table, object);
	table->slots[object->id & SLOT_MASK] = NULL;
	table->count--;
	while (table->end > 0 && !table->slots[table->end - 1])
		table->end--;
}

int ipc_write_info(const struct ipc_table *table, const struct task *task, guest_addr to,
		   const void *info, size_t size)
{
	int err = task_write(task, to, info, size);

	return err < 0 ? err : MAX(table->end - 1, 0);
}

int ipc_sleep(struct ipc_object *object, struct ipc_sleeper *sleeper, struct task *task)
{
	list_append(&object->sleepers, &sleeper->link);
	/* SA_RESTART does not apply to these calls. */
	return wait_on(task->actor.waiter, &sleeper->queue, -ERESTARTNOHAND);
}

void ipc_wake(struct ipc_sleeper *sleeper, long result)
{
	list_remove(&sleeper->link);
	sleeper->result = result;
	waitq_wake(&sleeper->queue);
}

void ipc_write_object(struct buf *out, const struct ipc_table *table,
		      const struct ipc_object *object)
{
	const struct ipc_perm *perm = &object->perm;
	const uint32_t words[] = { (uint32_t)object->id,
				   (uint32_t)perm->__key,
				   perm->uid,
				   perm->gid,
				   perm->cuid,
				   perm->cgid,
				   perm->mode };

	buf_append(out, words, sizeof(words));
	buf_put_u64(out, (uint64_t)object->ctime);
	buf_put_u64(out, table->size ? table->size(object) : 0);
}

int ipc_read_object(struct reader *fields, struct ipc_table *table, struct ipc_object **out)
{
	const uint32_t id = reader_u32(fields), slot = id & SLOT_MASK;
	struct ipc_perm perm = { .__key = (key_t)reader_u32(fields), .__seq = id >> SLOT_BITS };

	perm.uid = reader_u32(fields);
	perm.gid = reader_u32(fields);
	perm.cuid = reader_u32(fields);
	perm.cgid = reader_u32(fields);
	perm.mode = reader_u32(fields);

	const time_t ctime = (time_t)reader_u64(fields);
	const uint64_t size = reader_u64(fields);

	if (fields->failed || id > INT_MAX || slot >= (uint32_t)table->capacity ||
	    table->slots[slot] || find_key(table, perm.__key) ||
	    perm.mode & ~(ACCESSPERMS | table->mode_flags))
		return -EBADMSG;

	const int err = table->create(0, perm.__key, size, out);
	if (err < 0)
		return err == -EINVAL ? -EBADMSG : err;
	(*out)->id = (int)id;
	(*out)->perm = perm;
	(*out)->ctime = ctime;
	insert(table, *out);
	return 0;
}

struct ipc_object *ipc_object_at(const struct ipc_table *table, uint32_t id)
{
	const int slot = (int)(id & SLOT_MASK);
	struct ipc_object *object = slot < table->end ? table->slots[slot] : NULL;

	return object && (uint32_t)object->id == id ? object : NULL;
}
