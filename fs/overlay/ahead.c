/*
 * Reading ahead. A program that asks about one file after another is about to ask about the rest,
 * so their status goes straight into the view, without nodes. Whatever then changes such a file
 * first looks up its one name, which replaces that record.
 */
#include "fs/overlay/internal.h"
#include <dirent.h>

/* The most names at a time. A folder of half as many is read at the first question. */
#define WINDOW 128UL

/* The questions that it takes otherwise, and more for a folder that nobody has listed. */
#define QUESTIONS 2
#define FOLDER_BYTES_PER_QUESTION 4096

/* After so many listed folders were asked about, the next are read as they are listed. */
#define STREAK 4
/* Those get no questions, so one in this many is left to show whether the walk goes on. */
#define PROBE_INTERVAL 32

static unsigned int streak;
static bool awaits_question;

static void read_entry(struct overlay_node *dir, const struct entry *entry)
{
	struct origin *origin = NULL;
	struct stat st;

	if (entry->state != ENTRY_LISTED || mount_on(&dir->node, entry->name) ||
	    origin_lookup(dir->origin, entry->name, &origin, &st) < 0 || !origin)
		return;

	const struct node passing = { .mount = dir->node.mount,
				      .attr = overlay_attr_from_host(dir->node.mount, origin,
								     &st) };

	origin_put(origin);
	if (S_ISDIR(st.st_mode) || (st.st_nlink == 1 && passing.attr.nlink == 1))
		view_publish_status(&dir->node, entry->name, &passing);
}

/* Reads from the slot before `end` down, which is the order of a listing. */
static void read_window(struct overlay_node *dir, size_t end)
{
	for (size_t i = end; i-- > 0 && end - i <= WINDOW;) {
		if (dir->folder.slots[i].entry)
			read_entry(dir, dir->folder.slots[i].entry);
	}
	dir->folder.questions = 0;
	dir->folder.read_ahead = dir->folder.length <= WINDOW;
}

static bool may_read(const struct overlay_node *dir, const struct actor *actor)
{
	return view_is_open() && dir->origin && !dir->folder.read_ahead &&
	       node_permission(&dir->node, actor->cred, R_OK | X_OK) == 0;
}

static unsigned int questions_needed(const struct overlay_node *dir)
{
	if (dir->folder.complete)
		return dir->folder.visible <= WINDOW / 2 ? 1 : QUESTIONS;
	return QUESTIONS +
	       (unsigned int)MIN(dir->node.attr.size / FOLDER_BYTES_PER_QUESTION, INT_MAX);
}

void ahead_after_question(struct node *base, const struct actor *actor, struct node *subject)
{
	struct overlay_node *dir = overlay_node_of(base);
	const struct folder *folder = &dir->folder;

	/* A walk asks about a folder's folders whether or not it cares about the files. */
	if (S_ISDIR(subject->attr.mode) || overlay_node_of(subject)->changed ||
	    !may_read(dir, actor) || ++dir->folder.questions < questions_needed(dir))
		return;
	if (folder->complete && awaits_question)
		streak++;
	awaits_question = false;

	const struct entry *entry =
		folder_complete(dir) < 0 ? NULL : entry_find(dir, subject->name);
	if (entry)
		read_window(dir, folder->length <= WINDOW ? folder->length
							  : folder_rank(folder, entry->serial));
}

static bool holds_files(const struct folder *folder)
{
	for (size_t i = 0; i < MIN(folder->length, WINDOW); i++) {
		if (folder->slots[i].entry && folder->slots[i].entry->type != DT_DIR)
			return true;
	}
	return false;
}

void ahead_after_listing(struct overlay_node *dir, const struct actor *actor)
{
	if (!may_read(dir, actor))
		return;
	if (awaits_question)
		streak = 0;
	awaits_question =
		(streak < STREAK || streak % PROBE_INTERVAL == 0) && holds_files(&dir->folder);
	if (awaits_question || streak < STREAK)
		return;
	streak += streak % PROBE_INTERVAL != 0;
	read_window(dir, dir->folder.length);
}
