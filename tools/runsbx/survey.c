#include "tools/runsbx/survey.h"

#include <dirent.h>
#include <fcntl.h>

#include "tools/runsbx/paths.h"

#define MAY_BE_FOLDER 1
#define MAY_BE_SYMLINK 2

/* Beyond this many batches, a listing costs more than the look-ups that it saves. */
#define MAX_BATCHES 4

static size_t slot_of(const struct survey *survey, const char *path)
{
	size_t hash = 0;

	for (; *path && *path != '/'; path++)
		hash = hash * 31 + (unsigned char)*path;
	return hash % sizeof(survey->kinds);
}

/* Returns whether it has seen every entry. */
static bool list(struct survey *survey)
{
	_Alignas(struct dirent64) char entries[4096];

	for (int batch = 0; batch < MAX_BATCHES; batch++) {
		const ssize_t size = getdents64(survey->fd, entries, sizeof(entries));

		if (size <= 0)
			return size == 0;
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			uint8_t *kind = &survey->kinds[slot_of(survey, entry->d_name)];

			if (entry->d_type == DT_DIR)
				*kind |= MAY_BE_FOLDER;
			else if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN)
				*kind |= MAY_BE_SYMLINK;
			at += entry->d_reclen;
		}
	}
	return false;
}

void survey_open(struct survey *survey, const char *folder)
{
	*survey = (struct survey){ .fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
	if (survey->fd < 0)
		survey->fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (survey->fd >= 0 && !list(survey))
		memset(survey->kinds, MAY_BE_SYMLINK, sizeof(survey->kinds));
}

void survey_close(struct survey *survey)
{
	close_fd(&survey->fd);
}

bool survey_may_have_symlink(const struct survey *survey, const char *path)
{
	const int relevant = MAY_BE_SYMLINK | (strchr(path, '/') ? MAY_BE_FOLDER : 0);

	return (survey->kinds[slot_of(survey, path)] & relevant) &&
	       path_may_have_symlink(survey->fd, path);
}
