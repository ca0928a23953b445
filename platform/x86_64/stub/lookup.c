#include "platform/x86_64/stub/lookup.h"

#include "platform/x86_64/stub/support.h"
#include "platform/x86_64/stub_abi.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>

/* Far fewer than Linux allows, so that a loop is left to the sentry. */
#define MAX_LINKS 8

/* What remains of the path, or of a link's target. */
struct rest {
	const char *next, *end;
};

static const struct view_header *header_of(const struct lookup *lookup)
{
	return (const struct view_header *)(const void *)lookup->view;
}

bool lookup_begin(struct lookup *lookup)
{
	lookup->context = (const struct view_context *)STUB_CONTEXT;
	lookup->view = (const char *)lookup->context->address;
	lookup->key = NULL;
	if (!lookup->view)
		return false;
	lookup->sequence = atomic_load_explicit(&header_of(lookup)->sequence, memory_order_acquire);
	lookup->epoch = header_of(lookup)->epoch;
	return lookup->sequence % 2 == 0 && lookup->context->epoch == lookup->epoch;
}

bool lookup_holds(const struct lookup *lookup)
{
	atomic_thread_fence(memory_order_acquire);
	return atomic_load_explicit(&header_of(lookup)->sequence, memory_order_relaxed) ==
	       lookup->sequence;
}

bool lookup_texts_hold(const struct lookup *lookup)
{
	atomic_thread_fence(memory_order_acquire);
	return *(const volatile uint32_t *)&header_of(lookup)->epoch == lookup->epoch;
}

const char *lookup_text(const struct lookup *lookup, view_ref ref, uint32_t *length)
{
	const volatile struct view_text *text = lookup_record(lookup, ref);
	uint64_t claimed = text->length;

	*length = claimed <= VIEW_MAX_TEXT ? (uint32_t)claimed : 0;
	return (const char *)text->bytes;
}

static bool same_bytes(const char *a, const char *b, uint32_t length)
{
	while (length && a[length - 1] == b[length - 1])
		length--;
	return length == 0;
}

static const struct view_key *find_key(const struct lookup *lookup, view_ref folder,
				       const char *bytes, uint32_t length)
{
	const struct view_header *header = header_of(lookup);
	uint32_t hash = view_hash(folder, bytes, length);
	view_ref bucket = header->buckets + (hash & header->bucket_mask) * sizeof(view_ref);
	view_ref ref = ((const view_ref *)(const void *)
				lookup->view)[bucket % VIEW_SIZE / sizeof(view_ref)];

	for (int i = 0; ref && i < VIEW_MAX_CHAIN; i++) {
		const struct view_key *key = lookup_record(lookup, ref);

		if (key->hash == hash && key->folder == folder && key->length == length &&
		    same_bytes(key->bytes, bytes, length))
			return key;
		ref = key->next;
	}
	return NULL;
}

static bool is_valid(const struct lookup *lookup, view_ref ref)
{
	return ref > VIEW_MISSING && lookup_node(lookup, ref)->flags & VIEW_VALID;
}

static uint32_t mode_of(const struct lookup *lookup, view_ref ref)
{
	return lookup_node(lookup, ref)->status.mode;
}

bool lookup_permits(const struct lookup *lookup, const struct view_node *node, unsigned int want)
{
	const struct view_context *context = lookup->context;
	uint32_t mode = node->status.mode, granted = mode;

	if (context->flags & VIEW_OVERRIDES && (S_ISDIR(mode) || !(want & X_OK) || mode & 0111))
		return true;
	if (node->status.uid == context->uid.fs)
		granted = mode >> 6;
	else if (node->status.gid == context->gid.fs)
		granted = mode >> 3;
	else if (context->flags & VIEW_HAS_GROUPS)
		granted = mode & mode >> 3;
	return (want & ~granted) == 0;
}

int lookup_descriptor(struct lookup *lookup, int fd)
{
	if (call(__NR_fstat, (uint64_t)fd, (uint64_t)&lookup->host, VIEW_IDENTIFY) < 0)
		return UNKNOWN;

	const struct view_inode inode = { lookup->host.st_dev, lookup->host.st_ino };

	lookup->key = find_key(lookup, 0, (const char *)&inode, sizeof(inode));
	lookup->node = lookup->key ? lookup->key->node : VIEW_UNKNOWN;
	return is_valid(lookup, lookup->node) ? 0 : UNKNOWN;
}

static int start_at(struct lookup *lookup, int dirfd)
{
	if (dirfd != AT_FDCWD)
		return lookup_descriptor(lookup, dirfd);
	lookup->node = lookup->context->cwd;
	return is_valid(lookup, lookup->node) ? 0 : UNKNOWN;
}

/* What a name stands for in the folder that has been reached. */
static view_ref step(const struct lookup *lookup, const char *name, uint32_t length)
{
	const struct view_node *folder = lookup_node(lookup, lookup->node);

	if (!S_ISDIR(folder->status.mode) || !lookup_permits(lookup, folder, X_OK) ||
	    length > NAME_MAX)
		return VIEW_UNKNOWN;
	if (length == 1 && name[0] == '.')
		return lookup->node;
	if (length == 2 && name[0] == '.' && name[1] == '.')
		return lookup->node == lookup->context->root ? lookup->node : folder->parent;

	const struct view_key *key = find_key(lookup, lookup->node, name, length);
	return key ? key->node : VIEW_UNKNOWN;
}

/* Returns whether there were any. */
static bool skip_slashes(struct rest *rest)
{
	const char *start = rest->next;

	while (rest->next < rest->end && *rest->next == '/')
		rest->next++;
	return rest->next != start;
}

static int walk(struct lookup *lookup, struct rest path, bool follow)
{
	struct rest stack[MAX_LINKS];
	int depth = 0, links = 0;
	bool wants_folder = false;

	for (bool fresh = true;;) {
		if (fresh && skip_slashes(&path))
			lookup->node = lookup->context->root;
		if (!is_valid(lookup, lookup->node))
			return UNKNOWN;
		fresh = false;
		if (path.next == path.end) {
			if (depth == 0)
				break;
			path = stack[--depth];
		}

		const char *name = path.next;
		while (path.next < path.end && *path.next != '/')
			path.next++;
		view_ref found = step(lookup, name, (uint32_t)(path.next - name));
		bool slash = skip_slashes(&path), last = path.next == path.end && depth == 0;

		if (!is_valid(lookup, found))
			return found == VIEW_MISSING ? -ENOENT : UNKNOWN;
		wants_folder |= last && slash;
		if (!S_ISLNK(mode_of(lookup, found)) || (last && !follow && !wants_folder)) {
			lookup->node = found;
			continue;
		}

		view_ref target = lookup_node(lookup, found)->text;
		uint32_t length;

		if (!target || links++ == MAX_LINKS)
			return UNKNOWN;
		if (path.next < path.end)
			stack[depth++] = path;
		path.next = lookup_text(lookup, target, &length);
		path.end = path.next + length;
		fresh = true;
	}
	return !wants_folder || S_ISDIR(mode_of(lookup, lookup->node)) ? 0 : UNKNOWN;
}

int lookup_path(struct lookup *lookup, int dirfd, uint64_t path, int flags)
{
	const char *text = (const char *)path;
	long length = guarded_length(path, PATH_MAX);

	if (length <= 0)
		return length == 0 && flags & AT_EMPTY_PATH ? start_at(lookup, dirfd) : UNKNOWN;
	lookup->node = VIEW_UNKNOWN;
	if (text[0] != '/' && start_at(lookup, dirfd) != 0)
		return UNKNOWN;
	lookup->key = NULL;
	return walk(lookup, (struct rest){ text, text + length }, !(flags & AT_SYMLINK_NOFOLLOW));
}
