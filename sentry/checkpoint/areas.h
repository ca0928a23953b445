/*
 * The areas of a checkpoint that hold files, sockets and System V objects.
 *
 * A save calls each `check` while guests still run, again once they are frozen, and then each
 * `save`. A check disturbs nothing, and takes a process that has vanished for a sound one. A save
 * leaves guests as it found them, even if it fails.
 *
 * A restore hands each part to the `load` of its area, and calls each `finish` after the last. By
 * then every process has its threads and its memory; all are frozen, and have their old ids. Any
 * failure ends the sandbox.
 *
 * The order is: terminals, the lineage, ipc_save(), each process's memory, descriptors_save(), and
 * the state of each process and thread. So while its memory is restored, a process has no
 * descriptor.
 */
#pragma once

#include "fs/mapping.h"
#include "sentry/checkpoint/stream.h"
#include "sentry/task.h"

/*
 * Inodes: whatever guests have mapped or open as a file or folder. One that has a path is found
 * there again, and must be unchanged if it is the image's. Any other is saved with its contents.
 */

typedef uint32_t inode_id;

/* For a mapping of a file, or of shared memory. Not asked about the stub's, the view or the vDSO.
 */
int inodes_check_mapping(const struct task *task, const struct mapping *mapping, struct buf *why);

/* Names the mapping's inode, and puts what parts the restore needs for that and has not had yet. */
int inodes_save_mapping(struct saver *saver, struct task *task, const struct mapping *mapping,
			inode_id *id);

/* The same for a node that `task` uses otherwise, such as its working folder. It may be unlinked.
 */
int inodes_save_node(struct saver *saver, const struct task *task, struct node *node, inode_id *id);
void inodes_end_save(void);

int inodes_load(struct loader *loader, uint32_t kind, struct reader *payload);

/* Returns a descriptor of the sentry's, from which a guest is to map the inode. */
int inodes_open_to_map(struct loader *loader, inode_id id, bool writable);

/* Without a reference, or NULL. It lasts until inodes_finish(). */
struct node *inodes_node(inode_id id);

/* Comes after descriptors_finish(). */
int inodes_finish(struct loader *loader);

/* Descriptors: each process's table, and the open files in them with their data and locks. */

int descriptors_check(struct buf *why);
int descriptors_save(struct saver *saver);
int descriptors_load(struct loader *loader, uint32_t kind, struct reader *payload);
int descriptors_finish(struct loader *loader);

/*
 * A process can only inherit a controlling terminal. So these parts come before the lineage, and a
 * new leader of the session that guests know as `guest_sid` enters it before it has any child.
 */
int descriptors_save_terminals(struct saver *saver);
int descriptors_load_terminals(uint32_t kind, struct reader *fields);
int descriptors_enter_session(struct loader *loader, struct tracee *leader, uint32_t guest_sid);

/* Notes which of a command's descriptors lead outside. `first` is the sandbox's own command. */
void descriptors_note_command(const int *fds, const int *numbers, size_t count, bool first);

/* Sockets. descriptors_save() puts them before the tables that hold them. */

struct socket;

struct held_socket {
	struct socket *socket;
	int fd; /* the sentry's copy of the guests' end, which stays the caller's */
};

int sockets_check(struct buf *why);
int sockets_save(struct saver *saver, const struct held_socket *held, size_t count);
int sockets_load(struct loader *loader, uint32_t kind, struct reader *payload);

/* Hands over the guests' end of what was `held[index]`, once. Status flags are the caller's. */
int sockets_take(struct loader *loader, uint32_t index);
int sockets_finish(struct loader *loader);

/* System V IPC. */

int ipc_save(struct saver *saver);
int ipc_load(struct loader *loader, uint32_t kind, struct reader *payload);
int ipc_finish(struct loader *loader);

/* The segment with this memfd, or -ENOENT. A mapping of it is no business of the inodes'. */
int ipc_segment_of(dev_t dev, ino_t ino);
int ipc_open_to_map(int segment, bool writable);
