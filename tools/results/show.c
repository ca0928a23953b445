#include "tools/results/show.h"

#include <jansson.h>

#include "tools/results/patch.h"
#include "tools/results/risk.h"
#include "tools/results/survey.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

#define FLUSH_BYTES 65536

const char *result_risk(const struct result *result)
{
	return result->mode ? risk_of(result->path, result->mode, result->capable) : NULL;
}

const char *path_from(const char *path, const char *folder)
{
	if (!folder || !path_is_within(path, folder) || streq(path, folder))
		return path;
	return path + strlen(folder) + !streq(folder, "/");
}

int show_text(int fd, struct buf *text, struct buf *why)
{
	int err = write_waiting(fd, text);

	buf_free(text);
	if (err < 0)
		return explain(why, err, "cannot write standard output: %s; send it elsewhere",
			       strerror(-err));
	return 0;
}

void show_result(struct buf *line, const struct result *result, const char *folder,
		 bool with_conflict)
{
	const char *risk = result_risk(result);

	buf_printf(line, "%c ", result->kind);
	append_escaped(line, path_from(result->path, folder));
	if (risk)
		buf_printf(line, "\t[runs code later: %s]", risk);
	if (with_conflict && result->conflict)
		buf_printf(line, "\t[%s]", conflict_text(result->conflict));
}

int show_list(const struct result_set *set, int fd, bool chosen_only, const char *folder,
	      struct buf *why)
{
	autobuf struct buf text = { 0 };
	int err = 0;

	for (size_t i = 0; i < set->count && err == 0; i++) {
		const struct result *result = set->items[i];

		if (chosen_only ? !result->chosen : !result->kind)
			continue;
		show_result(&text, result, folder, chosen_only);
		buf_printf(&text, "\n");
		if (text.length >= FLUSH_BYTES)
			err = show_text(fd, &text, why);
	}
	return err < 0 ? err : show_text(fd, &text, why);
}

static const char *type_name(mode_t mode)
{
	if (S_ISREG(mode) || S_ISDIR(mode))
		return S_ISREG(mode) ? "file" : "folder";
	if (S_ISLNK(mode) || S_ISFIFO(mode))
		return S_ISLNK(mode) ? "symlink" : "fifo";
	if (S_ISCHR(mode) || S_ISBLK(mode))
		return "device";
	return S_ISSOCK(mode) ? "socket" : NULL;
}

/* JSON cannot hold a name that is not UTF-8, so that comes escaped, and again in hexadecimal. */
static void set_name(json_t *object, const char *key, const char *name)
{
	autobuf struct buf escaped = { 0 };
	autobuf struct buf hex = { 0 };

	if (json_object_set_new(object, key, name ? json_string(name) : json_null()) == 0 || !name)
		return;
	append_escaped(&escaped, name);
	for (; *name; name++)
		buf_printf(&hex, "%02x", (unsigned char)*name);

	autofree char *hex_key = xasprintf("%s_hex", key);
	json_object_set_new(object, key, json_string(escaped.data));
	json_object_set_new(object, hex_key, json_string(hex.data));
}

static int append_chunk(const char *data, size_t size, void *text)
{
	buf_append(text, data, size);
	return 0;
}

static int append_object(struct buf *text, const struct result *result)
{
	const char change[] = { (char)result->kind, '\0' };
	char mode[8];

	format_into(mode, sizeof(mode), "%04o", result->mode & ALLPERMS);

	json_auto_t *object = json_pack(
		"{s:s, s:n, s:s?, s:s?, s:I, s:n, s:s?, s:s?}", "change", change, "path", "type",
		type_name(result->mode ? result->mode : result->host.st_mode), "mode",
		result->mode ? mode : NULL, "size", (json_int_t)result->contents.size, "target",
		"runs_code", result_risk(result), "conflict", conflict_text(result->conflict));
	set_name(object, "path", result->path);
	set_name(object, "target", result->target);
	return json_dump_callback(object, append_chunk, text, JSON_ENSURE_ASCII) < 0 ? -ENOMEM : 0;
}

int show_json(const struct result_set *set, int fd, struct buf *why)
{
	autobuf struct buf text = { 0 };
	const char *separator = "\n";
	int err = 0;

	buf_printf(&text, "{\"changes\": [");
	for (size_t i = 0; i < set->count && err == 0; i++) {
		if (!set->items[i]->kind)
			continue;
		buf_printf(&text, "%s", separator);
		separator = ",\n";
		err = append_object(&text, set->items[i]);
		if (err == 0 && text.length >= FLUSH_BYTES)
			err = show_text(fd, &text, why);
	}
	buf_printf(&text, "\n]}\n");
	return err < 0 ? err : show_text(fd, &text, why);
}

static bool is_blob(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

/* Why a patch cannot make this change, or NULL. Folders come and go with the files in them. */
static const char *patch_obstacle(const struct result_set *set, const struct result *result)
{
	const char *path = path_from(result->path, set->request->folder);

	if (!is_blob(result->mode) && !is_blob(result->host.st_mode))
		return !result->mode || S_ISDIR(result->mode) ? NULL : "git has no such files";
	if (path == result->path)
		return "outside the folder";
	if (!patch_can_hold(path, result->mode) || !patch_can_hold(path, result->host.st_mode))
		return "git refuses the name";
	if (MAX(result->contents.size, (uint64_t)result->host.st_size) > PATCH_MAX_FILE_BYTES)
		return "too large for git";
	return NULL;
}

/* git passes over all that comes before the first header. */
static void append_preamble(struct buf *text, const struct result_set *set)
{
	for (size_t i = 0; i < set->count; i++) {
		const struct result *result = set->items[i];
		const char *obstacle = result->chosen ? patch_obstacle(set, result) : NULL;

		if (!result->chosen || !(obstacle || result->conflict || result_risk(result)))
			continue;
		buf_printf(text, "# ");
		show_result(text, result, set->request->folder, true);
		if (obstacle)
			buf_printf(text, "\t[not in this patch: %s]", obstacle);
		buf_printf(text, "\n");
	}
}

static void side_free(struct patch_side *side)
{
	buf_free(&side->data);
}

static int read_sides(const struct result_set *set, const struct result *result,
		      struct patch_side *old, struct patch_side *now)
{
	const size_t size = result->contents.size;
	const bool as_seen = result->base.kind == BASE_PRESENT && !result->conflict;

	now->mode = is_blob(result->mode) ? result->mode : 0;
	old->mode = !is_blob(result->host.st_mode) ? 0
		    : as_seen                      ? result->base.mode
						   : result->host.st_mode;
	if (result->target)
		buf_printf(&now->data, "%s", result->target);

	int err =
		size ? contents_read(&result->contents, 0, buf_extend(&now->data, size), size) : 0;
	if (err < 0 || !old->mode)
		return err;
	if (S_ISLNK(old->mode))
		return set_read_host_link(set, result, &old->data);

	autoclose int fd = set_open_host(set, result);
	return fd < 0 ? fd : buf_read_all(&old->data, fd, PATCH_MAX_FILE_BYTES);
}

static int append_patch(struct buf *text, const struct result_set *set, const struct result *result,
			struct buf *why)
{
	__attribute__((cleanup(side_free))) struct patch_side old = { 0 };
	__attribute__((cleanup(side_free))) struct patch_side now = { 0 };
	int err = read_sides(set, result, &old, &now);

	if (err < 0)
		return explain(why, err, "cannot read %s on the host: %s; leave it out with --only",
			       result->path, strerror(-err));
	return patch_append(text, path_from(result->path, set->request->folder), &old, &now, why);
}

int show_patch(const struct result_set *set, int fd, struct buf *why)
{
	autobuf struct buf text = { 0 };
	autobuf struct buf patch = { 0 };
	const bool on_terminal = isatty(fd);

	append_preamble(&text, set);

	int err = show_text(fd, &text, why);
	for (size_t i = 0; i < set->count && err == 0; i++) {
		if (!set->items[i]->chosen || patch_obstacle(set, set->items[i]))
			continue;
		buf_free(&patch);
		err = append_patch(&patch, set, set->items[i], why);
		if (on_terminal)
			patch_append_harmless(&text, &patch);
		if (err == 0)
			err = show_text(fd, on_terminal ? &text : &patch, why);
	}
	return err;
}
