/*
 * libgit2 supplies the hunks and the binary deltas. The headers are written here, since it knows
 * nothing of a buffer's mode and does not mark where a name with a space ends.
 */
#include "tools/results/patch.h"

#include <git2.h>
#include <strings.h>
#include <sys/stat.h>

#include "tools/runsbx/message.h"

#define CONTEXT_LINES 3
#define BINARY_MARK "\nGIT binary patch\n"
#define HUNK_MARK "\n@@ "

/* Some file systems ignore case, and what follows the name from a colon, or in dots and spaces. */
static bool is_spelling_of(const char *component, const char *name)
{
	if (strncasecmp(component, name, strlen(name)) != 0)
		return false;
	component += strlen(name);
	return strchr("/\\:", component[strspn(component, ". ")]);
}

bool patch_can_hold(const char *path, mode_t mode)
{
	for (;; path++) {
		if (is_spelling_of(path, ".git") || is_spelling_of(path, "git~1") ||
		    (S_ISLNK(mode) && is_spelling_of(path, ".gitmodules")))
			return false;
		path += strcspn(path, "/\\");
		if (!*path)
			return true;
	}
}

static bool needs_quotes(unsigned char c)
{
	return c < ' ' || c > '~' || c == '"' || c == '\\';
}

static void append_name(struct buf *out, const char *prefix, const char *path)
{
	bool quoted = false;

	for (const char *c = path; *c; c++)
		quoted |= *c == ' ' || needs_quotes((unsigned char)*c);
	buf_printf(out, "%s%s", quoted ? "\"" : "", prefix);
	for (; *path; path++) {
		if (needs_quotes((unsigned char)*path))
			buf_printf(out, "\\%03o", (unsigned char)*path);
		else
			buf_append(out, path, 1);
	}
	buf_printf(out, "%s", quoted ? "\"" : "");
}

static unsigned int git_mode(mode_t mode)
{
	if (S_ISREG(mode))
		return mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
	return mode ? GIT_FILEMODE_LINK : 0;
}

static const char *bytes_of(const struct patch_side *side)
{
	return side->data.length ? side->data.data : "";
}

static void append_label(struct buf *out, const char *mark, const char *prefix, const char *path,
			 const struct patch_side *side)
{
	buf_printf(out, "%s ", mark);
	append_name(out, side->mode ? prefix : "", side->mode ? path : "/dev/null");
	buf_printf(out, "\n");
}

static int append_hash(struct buf *out, const struct patch_side *side)
{
	git_oid id = { 0 };

	if (side->mode && git_odb_hash(&id, bytes_of(side), side->data.length, GIT_OBJECT_BLOB) < 0)
		return -EIO;
	buf_printf(out, "%s", git_oid_tostr_s(&id));
	return 0;
}

static int append_body(struct buf *out, const char *path, const struct patch_side *old,
		       const struct patch_side *now)
{
	const git_diff_options options = { .version = GIT_DIFF_OPTIONS_VERSION,
					   .flags =
						   GIT_DIFF_SHOW_BINARY | GIT_DIFF_INDENT_HEURISTIC,
					   .context_lines = CONTEXT_LINES };
	__attribute__((cleanup(git_buf_dispose))) git_buf text = { 0 };
	git_patch *patch;

	if (git_patch_from_buffers(&patch, bytes_of(old), old->data.length, "a", bytes_of(now),
				   now->data.length, "a", &options) < 0)
		return -EIO;

	int err = git_patch_to_buf(&text, patch);
	git_patch_free(patch);
	if (err < 0)
		return -EIO;

	/* A line of a file starts with a sign or a space, so neither mark can be in one. */
	const char *hunk = strstr(text.ptr, HUNK_MARK);
	const char *body = hunk ? hunk : strstr(text.ptr, BINARY_MARK);
	if (hunk) {
		append_label(out, "---", "a/", path, old);
		append_label(out, "+++", "b/", path, now);
	}
	if (body)
		buf_append(out, body + 1, text.size - (size_t)(body + 1 - text.ptr));
	return 0;
}

static int append_one(struct buf *out, const char *path, const struct patch_side *old,
		      const struct patch_side *now)
{
	const unsigned int old_mode = git_mode(old->mode), new_mode = git_mode(now->mode);
	const bool same_bytes = old->data.length == now->data.length &&
				memcmp(bytes_of(old), bytes_of(now), old->data.length) == 0;

	if (same_bytes && old_mode == new_mode)
		return 0;
	buf_printf(out, "diff --git ");
	append_name(out, "a/", path);
	buf_printf(out, " ");
	append_name(out, "b/", path);
	if (!old_mode || !new_mode)
		buf_printf(out, "\n%s file mode %o", old_mode ? "deleted" : "new",
			   old_mode | new_mode);
	else if (old_mode != new_mode)
		buf_printf(out, "\nold mode %o\nnew mode %o", old_mode, new_mode);
	buf_printf(out, "\n");
	if (same_bytes && old_mode && new_mode)
		return 0;

	buf_printf(out, "index ");
	int err = append_hash(out, old);
	buf_printf(out, "..");
	if (err == 0)
		err = append_hash(out, now);
	if (old_mode == new_mode)
		buf_printf(out, " %o", old_mode);
	buf_printf(out, "\n");
	return err < 0 || same_bytes ? err : append_body(out, path, old, now);
}

int patch_append(struct buf *out, const char *path, const struct patch_side *old,
		 const struct patch_side *now, struct buf *why)
{
	static const struct patch_side none;
	static bool ready;
	int err = 0;

	ready = ready || git_libgit2_init() > 0;
	if (ready && old->mode && now->mode && (old->mode ^ now->mode) & S_IFMT) {
		err = append_one(out, path, old, &none);
		old = &none;
	}
	if (ready && err == 0 && append_one(out, path, old, now) == 0)
		return 0;

	const git_error *error = git_error_last();
	return explain(why, -EIO, "cannot compare %s: %s; leave it out with --only", path,
		       error ? error->message : "libgit2 failed");
}

void patch_append_harmless(struct buf *out, const struct buf *patch)
{
	for (size_t at = 0; at < patch->length; at++) {
		const size_t length = strcspn(patch->data + at, "\t\n");
		autofree char *run = xasprintf("%.*s", (int)length, patch->data + at);

		append_escaped(out, run);
		at += length;
		if (patch->data[at])
			buf_append(out, patch->data + at, 1);
		else if (at < patch->length)
			buf_printf(out, "\\x00");
	}
}
