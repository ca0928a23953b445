/* The service filesystem.Filesystem. */
#include <sys/stat.h>

#include "tools/agent/files.h"
#include "tools/serve/connect.h"
#include "tools/serve/envd/call.h"
#include "tools/serve/envd/proto.h"
#include "tools/serve/envd/routes.h"
#include "tools/serve/token.h"

#define SERVICE "/filesystem.Filesystem/"

/* A link counts as what it leads to, if anything. */
static const char *type_name(const struct agent_entry *entry)
{
	const mode_t mode = entry->target_mode ?: entry->mode;

	return S_ISDIR(mode)   ? "FILE_TYPE_DIRECTORY"
	       : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
			       : "FILE_TYPE_FILE";
}

/* As Go writes them. */
static json_t *json_of_permissions(mode_t mode)
{
	char text[] = "-rwxrwxrwx";

	for (size_t i = 1; text[i]; i++) {
		if (!(mode & (S_IRUSR >> (i - 1))))
			text[i] = '-';
	}
	text[0] = (char)(S_ISDIR(mode)    ? 'd'
			 : S_ISLNK(mode)  ? 'L'
			 : S_ISFIFO(mode) ? 'p'
			 : S_ISSOCK(mode) ? 'S'
			 : S_ISREG(mode)  ? '-'
					  : 'D');
	return json_string(text);
}

static json_t *json_of_timestamp(struct timespec time)
{
	struct tm utc = { 0 };

	gmtime_r(&time.tv_sec, &utc);
	return json_sprintf("%04d-%02d-%02dT%02d:%02d:%02d.%09ldZ", utc.tm_year + 1900,
			    utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
			    time.tv_nsec);
}

static json_t *json_of_entry(const struct agent_entry *entry)
{
	return json_pack("{so ss so so si so so so so so* so*}", "name", json_of_name(entry->name),
			 "type", type_name(entry), "path", json_of_name(entry->path), "size",
			 json_sprintf("%ju", (uintmax_t)entry->size), "mode",
			 (int)(entry->mode & ACCESSPERMS), "permissions",
			 json_of_permissions(entry->mode), "owner", json_of_name(entry->owner),
			 "group", json_of_name(entry->group), "modifiedTime",
			 json_of_timestamp(entry->modified), "symlinkTarget",
			 entry->target[0] ? json_of_name(entry->target) : NULL, "metadata",
			 entry->metadata.left ? json_of_pairs(entry->metadata) : NULL);
}

static json_t *json_of_change(const struct agent_change *change)
{
	static const char *const types[] = {
		[CHANGE_CREATED] = "EVENT_TYPE_CREATE",   [CHANGE_WRITTEN] = "EVENT_TYPE_WRITE",
		[CHANGE_REMOVED] = "EVENT_TYPE_REMOVE",   [CHANGE_RENAMED] = "EVENT_TYPE_RENAME",
		[CHANGE_ATTRIBUTES] = "EVENT_TYPE_CHMOD",
	};

	return json_pack("{so ss so*}", "name", json_of_name(change->name), "type",
			 types[change->kind], "entry",
			 change->has_entry ? json_of_entry(&change->entry) : NULL);
}

static int set_entry(void *reply, const struct agent_entry *entry)
{
	return json_object_set_new(reply, "entry", json_of_entry(entry));
}

static int stat_path(struct envd_call *call, const json_t *body, json_t *reply)
{
	const char *path = proto_string(body, "path", &call->why);
	const int err =
		proto_check(&call->why)
			?: agent_stat(&call->agent, path,
				      (struct agent_visitor){ set_entry, reply }, &call->why);

	/* Clients ask whether it exists. */
	return err == -ENOTDIR ? -ENOENT : err;
}

static int make_folder(struct envd_call *call, const json_t *body, json_t *reply)
{
	const char *path = proto_required(body, "path", &call->why);

	return proto_check(&call->why)
		       ?: agent_make_folder(&call->agent, path,
					    (struct agent_visitor){ set_entry, reply }, &call->why);
}

static int move_path(struct envd_call *call, const json_t *body, json_t *reply)
{
	const char *from = proto_required(body, "source", &call->why);
	const char *to = proto_required(body, "destination", &call->why);

	return proto_check(&call->why)
		       ?: agent_move(&call->agent, from, to,
				     (struct agent_visitor){ set_entry, reply }, &call->why);
}

static int remove_path(struct envd_call *call, const json_t *body, json_t *reply)
{
	const char *path = proto_required(body, "path", &call->why);

	return proto_check(&call->why) ?: agent_remove(&call->agent, path, &call->why);
}

static uint32_t watch_flags(const json_t *body, struct buf *why)
{
	return (proto_flag(body, "recursive", why) ? WIRE_RECURSIVE : 0) |
	       (proto_flag(body, "includeEntry", why) ? WIRE_WITH_ENTRIES : 0);
}

static int create_watcher(struct envd_call *call, const json_t *body, json_t *reply)
{
	const char *path = proto_string(body, "path", &call->why);
	const uint32_t flags = watch_flags(body, &call->why);
	char id[RANDOM_TEXT_SIZE];

	random_digits(id, RANDOM_DIGITS);
	json_object_set_new(reply, "watcherId", json_string(id));
	return proto_check(&call->why)
		       ?: agent_watcher_create(&call->agent, path, flags, id, &call->why);
}

static const char *watcher_id(const json_t *body, struct buf *why)
{
	const char *id = proto_required(body, "watcherId", why);

	if (strlen(id) > RANDOM_DIGITS)
		proto_refuse("watcherId", "what CreateWatcher gave", why);
	return id;
}

static int remove_watcher(struct envd_call *call, const json_t *body, json_t *reply)
{
	const char *id = watcher_id(body, &call->why);

	return proto_check(&call->why) ?: agent_watcher_remove(&call->agent, id, &call->why);
}

static int add_entry(void *list, const struct agent_entry *entry)
{
	return envd_list_add(list, json_of_entry(entry));
}

static int list_folder(struct envd_call *call, const json_t *body, struct envd_list *list)
{
	const char *path = proto_string(body, "path", &call->why);
	const uint32_t depth = proto_number(body, "depth", UINT32_MAX, &call->why);

	return proto_check(&call->why)
		       ?: agent_list(&call->agent, path, MAX(depth, 1),
				     (struct agent_visitor){ add_entry, list }, &call->why);
}

static int fetch_changes(struct envd_call *call, const json_t *body, struct envd_list *list)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	const int64_t deadline = agent_deadline(&call->agent);
	const char *id = watcher_id(body, &call->why);
	struct agent_change change;
	int err = proto_check(&call->why)
			  ?: agent_watcher_fetch(&channel, &call->agent, id, &call->why);

	while (err == 0 && (err = agent_watcher_next(&channel, &change, deadline, &call->why)) > 0)
		err = envd_list_add(list, json_of_change(&change));
	return err;
}

static int next_change(struct envd_call *call, void *channel, int64_t deadline, json_t **message)
{
	struct agent_change change;
	const int found = agent_watch_next(channel, &change, deadline, &call->why);

	if (found > 0)
		*message = json_pack("{so}", "filesystem", json_of_change(&change));
	return found;
}

static int handle_watch(struct request *request)
{
	autocall struct envd_call call = { 0 };
	autojson json_t *body = NULL;
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;

	if (envd_read_message(request, &body) < 0 || envd_call_begin(&call, request) < 0)
		return -EIO;

	const char *path = proto_string(body, "path", &call.why);
	const uint32_t flags = watch_flags(body, &call.why);
	const int err = proto_check(&call.why)
				?: agent_watch_open(&channel, &call.agent, path, flags, &call.why);
	if (err < 0)
		return envd_fail(&call, err);
	return connect_send(request, json_pack("{s{}}", "start"))
		       ?: envd_stream(&call, next_change, &channel,
				      json_pack("{s{}}", "keepalive"));
}

static int handle_stat(struct request *request)
{
	return envd_unary(request, stat_path);
}

static int handle_make_folder(struct request *request)
{
	return envd_unary(request, make_folder);
}

static int handle_move(struct request *request)
{
	return envd_unary(request, move_path);
}

static int handle_remove(struct request *request)
{
	return envd_unary(request, remove_path);
}

static int handle_list(struct request *request)
{
	return envd_listing(request, "entries", list_folder);
}

static int handle_create_watcher(struct request *request)
{
	return envd_unary(request, create_watcher);
}

static int handle_fetch(struct request *request)
{
	return envd_listing(request, "events", fetch_changes);
}

static int handle_remove_watcher(struct request *request)
{
	return envd_unary(request, remove_watcher);
}

const struct http_route filesystem_routes[] = {
	CONNECT_ROUTE(SERVICE "Stat", handle_stat),
	CONNECT_ROUTE(SERVICE "MakeDir", handle_make_folder),
	CONNECT_ROUTE(SERVICE "Move", handle_move),
	CONNECT_ROUTE(SERVICE "Remove", handle_remove),
	CONNECT_ROUTE(SERVICE "ListDir", handle_list),
	CONNECT_ROUTE(SERVICE "WatchDir", handle_watch),
	CONNECT_ROUTE(SERVICE "CreateWatcher", handle_create_watcher),
	CONNECT_ROUTE(SERVICE "GetWatcherEvents", handle_fetch),
	CONNECT_ROUTE(SERVICE "RemoveWatcher", handle_remove_watcher),
	{ 0 },
};
