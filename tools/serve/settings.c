#include "tools/serve/settings.h"

#include <ctype.h>
#include <sys/stat.h>

#include "tools/checkpoint/key.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/textfile.h"

#define DEFAULT_PORT 3000
#define DEFAULT_REPLICA "sbx"
#define DEFAULT_MAX_SANDBOXES 256
#define DEFAULT_MAX_SNAPSHOTS 64
#define DEFAULT_MAX_CONNECTIONS 1024
#define DEFAULT_MAX_RATE 2000
#define DEFAULT_MAX_SAVED (32ULL << 30)
#define DEFAULT_SAVE_IDLE_NS (300 * NS_PER_SEC)

#define MIN_KEY_LENGTH 16
#define MAX_KEY_LENGTH 1024
#define KEY_REMEDY "make one with: echo e2b_$(openssl rand -hex 20)"

struct settings settings;

static int adopt_key(const char *text, const char *source, struct buf *why)
{
	size_t length;

	while (isspace((unsigned char)*text))
		text++;
	for (length = strlen(text); length > 0 && isspace((unsigned char)text[length - 1]);)
		length--;
	for (size_t i = 0; i < length; i++) {
		if (!isgraph((unsigned char)text[i]))
			return explain(why, -EINVAL,
				       "the key in %s must be one word of ASCII; " KEY_REMEDY,
				       source);
	}
	if (length < MIN_KEY_LENGTH || length > MAX_KEY_LENGTH)
		return explain(why, -EINVAL,
			       "the key in %s must have %d to %d characters; " KEY_REMEDY, source,
			       MIN_KEY_LENGTH, MAX_KEY_LENGTH);
	buf_append(&settings.key, text, length);
	return 0;
}

static int load_key(const char *file, struct buf *why)
{
	autobuf struct buf text = { 0 };
	char *variable = getenv(KEY_VARIABLE);

	if (variable && !file)
		buf_printf(&text, "%s", variable);
	if (variable)
		explicit_bzero(variable, strlen(variable));
	unsetenv(KEY_VARIABLE);
	if (!file && !text.length)
		return explain(why, -EINVAL,
			       "serve needs a key in $" KEY_VARIABLE
			       " or --api-key-file; " KEY_REMEDY);

	const int err = file ? textfile_read(file, &text, why) : 0;
	return err < 0 ? err : adopt_key(text.data, file ?: "$" KEY_VARIABLE, why);
}

static int load_tls(const struct serve_options *given, struct buf *why)
{
	if (!given->tls_cert && !given->tls_key)
		return 0;
	if (!given->tls_cert || !given->tls_key)
		return explain(why, -EINVAL, "--tls-cert and --tls-key go together; give both");

	const int err = textfile_read(given->tls_cert, &settings.tls_cert, why);
	return err < 0 ? err : textfile_read(given->tls_key, &settings.tls_key, why);
}

/* The key is tried now, and not first when a sandbox depends on it. */
static int check_saving(const struct serve_options *given, struct buf *why)
{
	const char *path = settings.checkpoint_key;
	autokey struct buf key = { 0 };
	struct stat st;

	if (!settings.max_saved &&
	    (given->save_on_exit || (given->save_idle_ns && given->save_idle_ns != SAVE_NEVER)))
		return explain(why, -EINVAL, "--max-saved 0 leaves no room for --save-%s; raise it",
			       given->save_on_exit ? "on-exit" : "idle");
	if (!path)
		return 0;
	if (path_names_descriptor(path) || (stat(path, &st) == 0 && !S_ISREG(st.st_mode)))
		return explain(
			why, -EINVAL,
			"each checkpoint opens --key-file anew, so it cannot be %s; name a file",
			path);
	return key_read(&key, path, why);
}

int settings_load(const struct options *options, const char *runsbx, struct buf *why)
{
	const struct serve_options *given = &options->serve;

	settings = (struct settings){
		.runsbx = runsbx,
		.address = given->address,
		.replica = given->replica ?: DEFAULT_REPLICA,
		.max_sandboxes = given->max_sandboxes ?: DEFAULT_MAX_SANDBOXES,
		.max_snapshots = given->max_snapshots ?: DEFAULT_MAX_SNAPSHOTS,
		.max_connections = given->max_connections ?: DEFAULT_MAX_CONNECTIONS,
		.max_rate = given->max_rate ?: DEFAULT_MAX_RATE,
		.checkpoint_key = options->key_file,
		.max_saved = given->has_max_saved ? given->max_saved : DEFAULT_MAX_SAVED,
		.save_idle_ns = given->save_idle_ns ?: DEFAULT_SAVE_IDLE_NS,
		.save_on_exit = given->save_on_exit,
		.quiet = options->quiet,
	};
	if (settings.address.any.sa_family == AF_UNSPEC)
		settings.address.v4 =
			(struct sockaddr_in){ .sin_family = AF_INET,
					      .sin_port = htons(DEFAULT_PORT),
					      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	return load_key(given->key_file, why) ?: load_tls(given, why) ?: check_saving(given, why);
}
