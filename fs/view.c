#include "fs/view.h"

#include "fs/listing.h"
#include "fs/standin.h"
#include "fs/vfs.h"
#include "platform/procfs.h"

#include <sys/mman.h>

#define FIRST_BUCKETS 1024U
#define BUCKET_GROWTH 4

/* More than any one step of publishing adds, a growth of the table aside. */
#define STEP_BYTES (2 * VIEW_MAX_TEXT)

/* The usual size of a host folder whose listing is too long to publish. */
#define LARGE_FOLDER_SIZE (2 * (int64_t)VIEW_MAX_TEXT)

/* Bounds the work for a guest that nests folders without end. */
#define MAX_PATH_DEPTH 64

/* Guests cannot write here, so the sentry relies on what it reads back. */
static char *base;
static struct view_header *header;
static int memfd = -1;
static struct stat memfd_status;
static uint32_t used, key_count;

static void *record(view_ref ref)
{
	return base + ref;
}

static view_ref allocate(size_t size)
{
	view_ref ref = used;

	used += (uint32_t)ALIGN_UP(size, sizeof(uint64_t));
	memset(record(ref), 0, used - ref);
	return ref;
}

void view_begin_change(void)
{
	atomic_store_explicit(&header->sequence, header->sequence + 1, memory_order_relaxed);
	atomic_thread_fence(memory_order_release);
}

void view_end_change(void)
{
	atomic_store_explicit(&header->sequence, header->sequence + 1, memory_order_release);
}

void view_reset(void)
{
	if (!base)
		return;
	view_begin_change();
	header->epoch = header->epoch % UINT32_MAX + 1;
	atomic_thread_fence(memory_order_release);
	used = sizeof(*header);
	key_count = 0;
	header->buckets = allocate(FIRST_BUCKETS * sizeof(view_ref));
	header->bucket_mask = FIRST_BUCKETS - 1;
	view_end_change();
}

static int create(void)
{
	const int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE;
	autoclose int fd = check(memfd_create("runsbx-view", MFD_CLOEXEC | MFD_ALLOW_SEALING));

	if (fd < 0 || ftruncate(fd, VIEW_MAPPING_SIZE) < 0 || fstat(fd, &memfd_status) < 0)
		return last_error();

	void *mapping = mmap(NULL, VIEW_MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapping == MAP_FAILED)
		return last_error();
	if (fcntl(fd, F_ADD_SEALS, seals) < 0) {
		int err = last_error();

		munmap(mapping, VIEW_MAPPING_SIZE);
		return err;
	}
	memfd = take_fd(&fd);
	base = mapping;
	header = mapping;
	view_reset();
	return 0;
}

int view_open(void)
{
	int err = base ? 0 : create();

	return err < 0 ? err : procfs_reopen(memfd, O_RDONLY);
}

bool view_is_open(void)
{
	return base != NULL;
}

bool view_has_inode(dev_t dev, ino_t ino)
{
	return base && dev == memfd_status.st_dev && ino == memfd_status.st_ino;
}

static view_ref *bucket_of(uint32_t hash)
{
	return (view_ref *)record(header->buckets) + (hash & header->bucket_mask);
}

static void insert(view_ref ref)
{
	struct view_key *key = record(ref);

	key->next = *bucket_of(key->hash);
	*bucket_of(key->hash) = ref;
}

static void grow_table(void)
{
	const view_ref *old = record(header->buckets);
	uint32_t count = header->bucket_mask + 1;
	size_t size = (size_t)count * BUCKET_GROWTH * sizeof(view_ref);

	if (size > VIEW_SIZE - used)
		return;
	view_begin_change();
	header->buckets = allocate(size);
	header->bucket_mask = count * BUCKET_GROWTH - 1;
	for (uint32_t i = 0; i < count; i++) {
		for (view_ref ref = old[i], next; ref; ref = next) {
			next = ((struct view_key *)record(ref))->next;
			insert(ref);
		}
	}
	view_end_change();
}

/* Comes first in every step, since a reset ends every view_ref. */
static bool make_room(const struct node *node)
{
	if (!base || !node->ops->describe)
		return false;
	if (key_count > header->bucket_mask)
		grow_table();
	if (used > VIEW_SIZE - STEP_BYTES)
		view_reset();
	return true;
}

static struct view_key *find_key(view_ref folder, const void *bytes, size_t length, bool add)
{
	uint32_t hash = view_hash(folder, bytes, (uint32_t)length);
	struct view_key *key;
	int chain = 0;

	for (view_ref ref = *bucket_of(hash); ref; ref = key->next, chain++) {
		key = record(ref);
		if (key->hash == hash && key->folder == folder && key->length == length &&
		    memcmp(key->bytes, bytes, length) == 0)
			return key;
	}
	if (!add || chain == VIEW_MAX_CHAIN || length > NAME_MAX)
		return NULL;

	view_ref ref = allocate(offsetof(struct view_key, bytes) + length);
	key = record(ref);
	key->hash = hash;
	key->folder = folder;
	key->length = (uint8_t)length;
	memcpy(key->bytes, bytes, length);
	key_count++;
	view_begin_change();
	insert(ref);
	view_end_change();
	return key;
}

/* Most calls repeat what is there already, and those must not disturb readers. */
static void set_ref(view_ref *place, view_ref value)
{
	if (*place == value)
		return;
	view_begin_change();
	*place = value;
	view_end_change();
}

static view_ref add_text(const void *bytes, size_t length)
{
	view_ref ref = allocate(sizeof(struct view_text) + length + 1);
	struct view_text *text = record(ref);

	text->length = length;
	memcpy(text->bytes, bytes, length);
	return ref;
}

/* The text at `old` if it reads the same, or else a new one. */
static view_ref reuse_text(view_ref old, const char *string)
{
	if (!string)
		return VIEW_UNKNOWN;
	return old && streq(((struct view_text *)record(old))->bytes, string)
		       ? old
		       : add_text(string, strlen(string));
}

static struct view_node *record_of(const struct node *node)
{
	return base && node->view.epoch == header->epoch ? record(node->view.ref) : NULL;
}

/* A node keeps its record while it is withdrawn, so that what refers to it stays right. */
static view_ref ref_of(struct node *node)
{
	if (!node || !node->ops->describe)
		return VIEW_UNKNOWN;
	if (!record_of(node)) {
		node->view.epoch = header->epoch;
		node->view.ref = allocate(sizeof(struct view_node));
	}
	return node->view.ref;
}

struct view_status view_status_of(const struct node *node)
{
	const struct attr *attr = &node->attr;

	return (struct view_status){
		.mode = attr->mode,
		.uid = attr->uid,
		.gid = attr->gid,
		.nlink = attr->nlink,
		.dev = node->mount->dev,
		.ino = attr->ino,
		.rdev = attr->rdev,
		.size = attr->size,
		.blocks = attr->blocks,
		.atime = attr->atime,
		.mtime = attr->mtime,
		.ctime = attr->ctime,
	};
}

static uint32_t flags_of(const struct node *node)
{
	return VIEW_VALID | (node->mount->read_only ? VIEW_READ_ONLY : 0) |
	       (node == node->mount->root ? VIEW_MOUNT_ROOT : 0);
}

static view_ref publish(struct node *node)
{
	view_ref ref = ref_of(node);
	struct view_node *place = record(ref);
	struct node_facts facts = { 0 };

	if (!ref || place->flags & VIEW_VALID)
		return ref;
	node->ops->describe(node, &facts);

	bool named_folder = S_ISDIR(node->attr.mode) && node->parent && node->attr.nlink > 0;
	const struct view_node fresh = {
		.flags = flags_of(node) | (facts.in_use ? VIEW_IN_USE : 0),
		.parent = named_folder ? ref_of(node->parent) : VIEW_UNKNOWN,
		.name = reuse_text(place->name, named_folder ? node->name : NULL),
		.text = reuse_text(place->text, facts.target),
		.status = view_status_of(node),
		.content_ctime = facts.content_ctime,
	};
	view_begin_change();
	*place = fresh;
	view_end_change();
	return ref;
}

void view_publish(struct node *node)
{
	if (make_room(node))
		publish(node);
}

void view_withdraw(struct node *node)
{
	struct view_node *place = record_of(node);

	if (place)
		set_ref(&place->flags, 0);
}

void view_publish_name(struct node *dir, const char *name, struct node *node)
{
	/* Each try at a hidden name is a denial. By the rule alone, or this would show what exists.
	 */
	if (!make_room(dir) ||
	    (!node && dir->ops->would_conceal && dir->ops->would_conceal(dir, name)))
		return;

	view_ref folder = publish(dir), found = node ? publish(node) : VIEW_MISSING;
	struct view_key *key = find_key(folder, name, strlen(name), found != VIEW_UNKNOWN);

	if (key)
		set_ref(&key->node, found);
}

void view_publish_status(struct node *dir, const char *name, const struct node *passing)
{
	struct view_key *key =
		make_room(dir) ? find_key(publish(dir), name, strlen(name), true) : NULL;

	if (!key || key->node != VIEW_UNKNOWN)
		return;

	view_ref ref = allocate(sizeof(struct view_node));
	*(struct view_node *)record(ref) = (struct view_node){
		.flags = flags_of(passing),
		.status = view_status_of(passing),
	};
	set_ref(&key->node, ref);
}

void view_withdraw_name(struct node *dir, const char *name)
{
	struct view_key *key =
		record_of(dir) ? find_key(dir->view.ref, name, strlen(name), false) : NULL;

	if (key)
		set_ref(&key->node, VIEW_UNKNOWN);
}

static struct view_key *key_of(const struct handle *handle, bool add)
{
	const struct view_inode inode = { handle->dev, handle->ino };

	return find_key(0, &inode, sizeof(inode), add);
}

static enum view_descriptor descriptor_of(const struct handle *handle)
{
	if (handle->kind == HANDLE_DATA)
		return handle->is_content ? VIEW_CONTENT : VIEW_HOST_FILE;
	return handle->kind == HANDLE_PATH ? VIEW_PATH : VIEW_FOLDER;
}

void view_publish_handle(const struct handle *handle)
{
	if (!handle->registered || !make_room(handle->node))
		return;

	view_ref ref = publish(handle->node);
	struct view_key *key = key_of(handle, true);

	if (!key || key->node == ref)
		return;
	view_begin_change();
	key->descriptor = (uint8_t)descriptor_of(handle);
	key->status_flags = standin_status_flags(handle);
	key->node = ref;
	view_end_change();
}

void view_withdraw_handle(const struct handle *handle)
{
	struct view_key *key = base ? key_of(handle, false) : NULL;

	if (key)
		set_ref(&key->node, VIEW_UNKNOWN);
}

void view_publish_path(struct node *dir)
{
	for (int depth = 0; dir && depth < MAX_PATH_DEPTH; depth++, dir = dir->parent)
		view_publish(dir);
}

void view_publish_listing(const struct actor *actor, struct node *dir)
{
	const struct view_node *known = record_of(dir);
	struct listing listing = listing_new(VIEW_MAX_TEXT, false);

	if ((known && known->flags & VIEW_VALID && known->text) ||
	    dir->attr.size > LARGE_FOLDER_SIZE || !make_room(dir))
		return;

	int err = vfs_list(actor, dir, 0, &listing.lister);
	if (err == 0 && !listing.full && make_room(dir)) {
		struct view_node *place = record(publish(dir));

		set_ref(&place->text, add_text(listing.records.data, listing.records.length));
	}
	buf_free(&listing.records);
}

void view_withdraw_listing(struct node *dir)
{
	struct view_node *place = record_of(dir);

	if (place)
		set_ref(&place->text, VIEW_UNKNOWN);
}

static struct view_ids ids_of(struct ids ids)
{
	return (struct view_ids){ ids.real, ids.effective, ids.saved, ids.fs };
}

struct view_context view_context_of(const struct actor *actor)
{
	const struct cred *cred = actor->cred, real = cred_for_access(cred);
	bool real_is_fs = real.uid.fs == cred->uid.fs && real.gid.fs == cred->gid.fs &&
			  real.cap_effective == cred->cap_effective;

	/* Room for both, so that the second cannot end the first. */
	if (!make_room(actor->fs->root))
		make_room(actor->fs->cwd);
	return (struct view_context){
		.epoch = header->epoch,
		.flags = (cred_capable(cred, CAP_DAC_OVERRIDE) ? VIEW_OVERRIDES : 0) |
			 (cred->group_count ? VIEW_HAS_GROUPS : 0) |
			 (real_is_fs ? VIEW_REAL_IS_FS : 0),
		.root = publish(actor->fs->root),
		.cwd = publish(actor->fs->cwd),
		.uid = ids_of(cred->uid),
		.gid = ids_of(cred->gid),
	};
}
