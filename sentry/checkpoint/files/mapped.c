/*
 * The inodes behind mappings. Shared anonymous memory, and some deleted files, have no descriptor
 * that the sentry could open, so their bytes are read from the mappings themselves.
 */
#include "fs/layer.h"
#include "platform/procfs.h"
#include "platform/puppet.h"
#include "sentry/checkpoint/files/inode.h"

#include <stdio.h>
#include <sys/sysinfo.h>

#define DELETED " (deleted)"

/* Reading a page counts as much as asking about so many. */
#define READING_COST 64

/* A stretch of an inode that has been read through a shared mapping. */
struct window {
	struct hash_link link;
	struct list sibling;
	dev_t dev;
	uint64_t ino, start, end;
	inode_id id;
};

static struct hash_table by_inode;
static struct list windows;

void mapped_end_save(void)
{
	list_for_each(window, &windows, struct window, sibling) {
		list_remove(&window->sibling);
		free(window);
	}
	hash_clear(&by_inode);
}

static bool is_shared(const struct mapping *mapping)
{
	return mapping->access[3] == 's';
}

/* To mincore(). Of any other mapping, every page must be read. */
static bool shows_holes(const struct mapping *mapping)
{
	return is_shared(mapping) && mapping_is_pathless(mapping);
}

/* Whether the host has the file at the path that it shows. */
static bool names_a_file(const struct mapping *mapping)
{
	const size_t length = strlen(mapping->name), mark = strlen(DELETED);

	return mapping->name[0] == '/' &&
	       (length <= mark || !streq(mapping->name + length - mark, DELETED));
}

/* Whether any of the mapping may be in swap, where mincore() takes it for a hole. */
static bool is_swapped(pid_t tid, const struct mapping *mapping)
{
	char line[PATH_MAX + 128];
	struct mapping other = { 0 }, parsed;
	struct sysinfo host;
	uint64_t swapped = 1;

	if (sysinfo(&host) == 0 && host.freeswap == host.totalswap)
		return false;
	format_into(line, sizeof(line), "/proc/%d/smaps", tid);

	FILE *smaps = fopen(line, "re");
	if (!smaps)
		return true;
	while (fgets(line, sizeof(line), smaps)) {
		if (mapping_parse(line, &parsed))
			other = parsed;
		else if (other.start == mapping->start &&
			 procfs_field(line, "Swap", 10, &swapped) == 0)
			break;
	}
	(void)fclose(smaps);
	return swapped > 0;
}

/* Reading a hole in shared memory would fill it, so only the pages that exist are marked. */
static int find_pages(struct task *task, const struct mapping *mapping, guest_addr start,
		      unsigned char *marks, size_t count)
{
	if (shows_holes(mapping)) {
		long err =
			puppet_call(&task->tracee, SYSCALL(mincore, start, count * GUEST_PAGE_SIZE,
							   puppet_data()));

		if (err == 0)
			err = task_read(task, puppet_data(), marks, count);
		if (err < 0 || !is_swapped(task->tracee.tid, mapping))
			return (int)err;
	}
	memset(marks, 1, count);
	return 0;
}

struct copy {
	struct saver *saver;
	const struct mapping *mapping;
	inode_id id;
	int memory;
	char *data;
};

static int put_pages(const struct copy *copy, guest_addr start, const unsigned char *marks,
		     size_t count)
{
	for (size_t first = 0, end = 0; first < count; first = MAX(end, first + 1)) {
		const guest_addr from = start + first * GUEST_PAGE_SIZE;

		for (end = first; end < count && marks[end] & 1 &&
				  end - first < CONTENTS_STEP / GUEST_PAGE_SIZE;)
			end++;
		if (end == first)
			continue;

		const long got = check_long(pread(copy->memory, copy->data,
						  (end - first) * GUEST_PAGE_SIZE, (off_t)from));
		/* The rest lies past the end of the file. */
		if (got == -EIO || got == 0)
			return 0;

		const int err =
			got < 0 ? (int)got
				: contents_put(copy->saver, copy->id,
					       copy->mapping->offset + from - copy->mapping->start,
					       copy->data, (size_t)got);
		if (err < 0)
			return err;
	}
	return 0;
}

static int put_memory(struct saver *saver, struct task *task, const struct mapping *mapping,
		      inode_id id)
{
	autofree char *path = xasprintf("%d/mem", task->tracee.tid);
	autofree unsigned char *marks = xreallocarray(NULL, PUPPET_DATA_SIZE, 1);
	autofree char *data = xreallocarray(NULL, CONTENTS_STEP, 1);
	/* Unlike process_vm_readv(), this reads what the guest has made unreadable. */
	autoclose int memory = check(openat(procfs_fd(), path, O_RDONLY | O_CLOEXEC));
	const struct copy copy = { saver, mapping, id, memory, data };
	int err = memory < 0
			  ? memory
			  : contents_put(saver, id, mapping->offset + mapping->end - mapping->start,
					 NULL, 0);

	for (guest_addr at = mapping->start; err == 0 && at < mapping->end;) {
		const size_t count = MIN((mapping->end - at) / GUEST_PAGE_SIZE, PUPPET_DATA_SIZE);

		err = find_pages(task, mapping, at, marks, count);
		if (err == 0)
			err = put_pages(&copy, at, marks, count);
		at += count * GUEST_PAGE_SIZE;
	}
	return err;
}

/* A private mapping may show its own changes, so it gets a file to itself. */
static int save_from_memory(struct saver *saver, struct task *task, const struct mapping *mapping,
			    const char *text, inode_id *id)
{
	const uint64_t hash = hash_number(mapping->ino, mapping->dev);
	const uint64_t end = mapping->offset + mapping->end - mapping->start;

	*id = NO_INODE;
	hash_for_each_match(window, &by_inode, hash, struct window, link) {
		if (!is_shared(mapping) || window->dev != mapping->dev ||
		    window->ino != mapping->ino)
			continue;
		*id = window->id;
		if (window->start <= mapping->offset && end <= window->end)
			return 0;
	}

	const uint64_t cost = shows_holes(mapping) ? 1 : READING_COST;
	int err = saver_will_search(saver, task->process, (mapping->end - mapping->start) * cost);
	if (err == 0 && *id == NO_INODE)
		err = inode_save_blank(saver, task, text, id);
	if (err < 0)
		return err;
	if (is_shared(mapping)) {
		struct window *window = xcalloc(1, sizeof(*window));

		*window = (struct window){ .dev = mapping->dev,
					   .ino = mapping->ino,
					   .start = mapping->offset,
					   .end = end,
					   .id = *id };
		hash_insert(&by_inode, &window->link, hash);
		list_append(&windows, &window->sibling);
	}
	return put_memory(saver, task, mapping, *id);
}

/* Leaves `node` NULL if the sandbox cannot name the file. Else that is a reference. */
static struct held_file find_file(const struct task *task, const struct mapping *mapping)
{
	const struct handle *handle = handle_find(mapping->dev, mapping->ino);
	const bool has_path = names_a_file(mapping);
	struct held_file file = { task, NULL, mapping->dev, mapping->ino, !is_shared(mapping) };
	struct stat st;

	/* A share's handle may have gone, and the image have claimed the same host file since. */
	if (has_path && is_shared(mapping) && handle && layer_owns(handle->node))
		file.node = locate_host_file(mapping->name, true);
	if (handle && !file.node)
		file.node = node_get(handle->node);
	if (!handle && has_path)
		file.node = streq(mapping->name, "/dev/zero")
				    ? mapping_node(&task->actor, mapping)
				    : locate_host_file(mapping->name, false);
	if (handle || !file.node || !layer_owns(file.node))
		return file;

	/* Under the host's overlayfs or btrfs, maps and stat() disagree on what the inode is. */
	autoclose int source = layer_open_source(file.node, &st);
	if (source >= 0) {
		file.dev = st.st_dev;
		file.ino = st.st_ino;
	}
	return file;
}

/* Gives -ENODATA, and in `text` what to call it, where the mapping must be read. */
static int save_by_name(struct saver *saver, const struct task *task, const struct mapping *mapping,
			inode_id *id, char text[PATH_MAX], struct buf *why)
{
	const struct held_file file = find_file(task, mapping);
	autonode struct node *node = file.node;

	/* The host's path of a file is none of the guest's business. */
	if (!node || node_path(node, locate_root(), text) < 0)
		format_into(text, PATH_MAX, "%s",
			    mapping_is_pathless(mapping) ? mapping->name : "/file" DELETED);
	if (node && S_ISREG(node->attr.mode))
		return inode_save_file(saver, &file, id, why);
	if (node)
		return inode_save_node(saver, task, node, id, why);
	if (is_shared(mapping) && names_a_file(mapping))
		return state_refuse_process(why, task->process,
					    "shares the memory of %s, which has no path in the "
					    "sandbox; unmap it",
					    mapping->name);
	return -ENODATA;
}

int inodes_check_mapping(const struct task *task, const struct mapping *mapping, struct buf *why)
{
	char text[PATH_MAX];
	inode_id id;
	const int err = save_by_name(NULL, task, mapping, &id, text, why);

	return err == -ENODATA ? 0 : err;
}

int inodes_save_mapping(struct saver *saver, struct task *task, const struct mapping *mapping,
			inode_id *id)
{
	char text[PATH_MAX];
	const int err = save_by_name(saver, task, mapping, id, text, &saver->why);

	return err == -ENODATA ? save_from_memory(saver, task, mapping, text, id) : err;
}
