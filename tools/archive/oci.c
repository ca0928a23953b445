#include "tools/archive/oci.h"

#include <fcntl.h>
#include <jansson.h>
#include <linux/openat2.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>
#include <sys/stat.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

#define MAX_DOCUMENT_BYTES (4 << 20)
#define MAX_INDEX_DEPTH 8
#define MAX_LAYERS 1024
#define HEX_DIGITS "0123456789abcdef"

#define AGAIN "; save or download the image again"

int oci_digest(int fd, const char *algorithm, const char *suffix, struct buf *hex)
{
	static uint8_t chunk[1 << 17];
	const struct nettle_hash *hash = streq(algorithm, "sha256")   ? &nettle_sha256
					 : streq(algorithm, "sha512") ? &nettle_sha512
								      : NULL;
	union {
		struct sha256_ctx sha256;
		struct sha512_ctx sha512;
	} state;
	ssize_t got;

	if (!hash)
		return -ENOTSUP;
	hash->init(&state);
	for (off_t at = 0; (got = check_long(pread(fd, chunk, sizeof(chunk), at))) > 0; at += got)
		hash->update(&state, (size_t)got, chunk);
	hash->update(&state, strlen(suffix), (const uint8_t *)suffix);
	hash->digest(&state, hash->digest_size, chunk);
	for (size_t i = 0; i < hash->digest_size; i++)
		buf_printf(hex, "%02x", chunk[i]);
	return (int)got;
}

static int verify(int fd, const char *path, const char *digest, struct buf *why)
{
	autofree char *algorithm = xstrdup(digest);
	autobuf struct buf found = { 0 };

	*strchrnul(algorithm, ':') = '\0';
	buf_printf(&found, "%s:", algorithm);

	int err = oci_digest(fd, algorithm, "", &found);
	if (err == -ENOTSUP)
		return explain(why, err, "%s has the digest '%.80s'; use sha256", path, digest);
	if (err < 0)
		return explain(why, err, "cannot read %s: %s" AGAIN, path, strerror(-err));
	if (!streq(found.data, digest))
		return explain(why, -EBADMSG, "%s does not match its digest" AGAIN, path);
	return 0;
}

int oci_open(int folder, const char *path, const char *digest, struct buf *why)
{
	/* Docker links a repeated layer to its first copy. */
	autoclose int found = path_open_confined(folder, path, 0, RESOLVE_BENEATH);
	struct stat st;

	if (found == -EXDEV || (found >= 0 && (fstat(found, &st) < 0 || !S_ISREG(st.st_mode))))
		return explain(why, -EINVAL, "%s is no regular file inside the image" AGAIN, path);

	autofree char *again = xasprintf("/proc/self/fd/%d", found);
	autoclose int fd = found < 0 ? found : check(open(again, O_RDONLY | O_CLOEXEC));
	if (fd < 0)
		return explain(why, fd, "cannot open %s: %s" AGAIN, path, strerror(-fd));

	int err = digest ? verify(fd, path, digest, why) : 0;
	return err < 0 ? err : take_fd(&fd);
}

static int load(int folder, const char *path, const char *digest, json_t **document,
		struct buf *why)
{
	autoclose int fd = oci_open(folder, path, digest, why);
	autobuf struct buf text = { 0 };
	json_error_t error;

	if (fd < 0)
		return fd;

	int err = buf_read_all(&text, fd, MAX_DOCUMENT_BYTES);
	if (err < 0)
		return explain(why, err, "cannot read %s, of at most %d MiB: %s" AGAIN, path,
			       MAX_DOCUMENT_BYTES >> 20, strerror(-err));

	const size_t mark = text.length && skip_prefix(text.data, "\xef\xbb\xbf") ? 3 : 0;
	json_decref(*document);
	*document = json_loadb(text.length ? text.data + mark : "", text.length - mark,
			       JSON_DECODE_INT_AS_REAL, &error);
	if (!*document)
		return explain(why, -EBADMSG, "%s is not JSON (line %d: %s)" AGAIN, path,
			       error.line, error.text);
	return 0;
}

static const char *text_of(const json_t *value)
{
	return json_is_string(value) ? json_string_value(value) : "";
}

static const char *field(const json_t *object, const char *key)
{
	return text_of(json_object_get(object, key));
}

static char *blob_path(const char *digest)
{
	const char *colon = strchrnul(digest, ':');

	return xasprintf("blobs/%.*s/%s", (int)(colon - digest), digest, *colon ? colon + 1 : "");
}

static int load_blob(int folder, const json_t *descriptor, json_t **document, struct buf *why)
{
	autofree char *digest = xstrdup(field(descriptor, "digest"));
	autofree char *path = blob_path(digest);

	if (!digest[0])
		return explain(why, -EBADMSG, "a manifest or an index lacks a digest" AGAIN);
	return load(folder, path, digest, document, why);
}

/* Takes a platform or a configuration, which have the same fields. */
static bool runs_here(const json_t *platform)
{
	const char *system = field(platform, "os"), *machine = field(platform, "architecture");

	return (!system[0] || streq(system, "linux")) && (!machine[0] || streq(machine, "amd64"));
}

static void list_names(const json_t *entry, struct strlist *names)
{
	static const char *const keys[] = { "io.containerd.image.name",
					    "org.opencontainers.image.ref.name" };
	const json_t *tags = json_object_get(entry, "RepoTags");

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *name = field(json_object_get(entry, "annotations"), keys[i]);

		if (name[0])
			strlist_add(names, xstrdup(name));
	}
	for (size_t i = 0; i < json_array_size(tags); i++)
		strlist_add(names, xstrdup(text_of(json_array_get(tags, i))));
}

/* Whether `tag` is all of `name`, or its end: "12" and "debian:12" name "library/debian:12". */
static bool ends_name(const char *name, const char *tag)
{
	const size_t start = strlen(name) - MIN(strlen(tag), strlen(name));

	return streq(name + start, tag) && (start == 0 || strchr("/:", name[start - 1]));
}

static bool has_tag(const json_t *entry, const char *tag)
{
	autolist struct strlist names = { 0 };
	autofree char *latest = xasprintf("%s:latest", tag);

	list_names(entry, &names);
	for (size_t i = 0; i < names.count; i++) {
		if (ends_name(names.items[i], tag) || ends_name(names.items[i], latest))
			return true;
	}
	return !tag[0];
}

static int refuse_choice(const json_t *entries, const char *tag, bool several, struct buf *why)
{
	autolist struct strlist names = { 0 };

	for (size_t i = 0; i < json_array_size(entries); i++)
		list_names(json_array_get(entries, i), &names);
	buf_printf(why, several ? "it holds several images" : "it holds no image for x86-64 Linux");
	if (tag[0])
		buf_printf(why, " named '%s'", tag);
	if (names.count == 0 || !(several || tag[0]))
		return explain(why, -ENOENT, "; save one alone, for linux/amd64");
	buf_printf(why, "; write --rootfs PATH:NAME, with one of");
	for (size_t i = 0; i < MIN(names.count, 12); i++)
		buf_printf(why, "%s %.100s", i ? "," : "", names.items[i]);
	return -ENOENT;
}

/* Entries may be one image under several names, or for several levels of the processor. */
static bool is_other_image(const json_t *a, const json_t *b)
{
	return !streq(field(a, "Config"), field(b, "Config")) ||
	       (!streq(field(a, "digest"), field(b, "digest")) &&
		streq(field(json_object_get(a, "platform"), "variant"),
		      field(json_object_get(b, "platform"), "variant")));
}

/* Takes an index's manifests, or the entries of Docker's manifest.json. */
static const json_t *choose(const json_t *entries, const char *tag, struct buf *why)
{
	const json_t *chosen = NULL;

	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);

		if (!runs_here(json_object_get(entry, "platform")) || !has_tag(entry, tag))
			continue;
		if (chosen && is_other_image(chosen, entry)) {
			refuse_choice(entries, tag, true, why);
			return NULL;
		}
		chosen = chosen ? chosen : entry;
	}
	if (!chosen)
		refuse_choice(entries, tag, false, why);
	return chosen;
}

static int read_layout(int folder, const char *tag, struct oci_image *image, json_t **config,
		       struct buf *why)
{
	json_auto_t *document = NULL;
	int err = load(folder, "index.json", NULL, &document, why);

	for (int depth = 0; err == 0 && !json_object_get(document, "config"); depth++) {
		if (depth == MAX_INDEX_DEPTH)
			return explain(why, -ELOOP, "its indexes nest more than %d deep" AGAIN,
				       MAX_INDEX_DEPTH);

		const json_t *entry =
			choose(json_object_get(document, "manifests"), depth ? "" : tag, why);
		err = entry ? load_blob(folder, entry, &document, why) : -ENOENT;
	}
	if (err < 0)
		return err;

	const json_t *layers = json_object_get(document, "layers");
	for (size_t i = 0; i < json_array_size(layers); i++) {
		const char *digest = field(json_array_get(layers, i), "digest");

		strlist_add(&image->paths, blob_path(digest));
		strlist_add(&image->digests, xstrdup(digest));
	}
	return load_blob(folder, json_object_get(document, "config"), config, why);
}

/* In Docker's format most files are named by their digests. NULL for one that is not. */
static char *digest_in_name(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	const char *prefixed = skip_prefix(name, "sha256:"), *hex = prefixed ? prefixed : name;
	const int length = 2 * SHA256_DIGEST_SIZE;

	return (int)strspn(hex, HEX_DIGITS) == length ? xasprintf("sha256:%.*s", length, hex)
						      : NULL;
}

static int read_docker(int folder, const char *tag, struct oci_image *image, json_t **config,
		       struct buf *why)
{
	json_auto_t *document = NULL;
	int err = load(folder, "manifest.json", NULL, &document, why);
	const json_t *entry = err < 0 ? NULL : choose(document, tag, why);

	if (!entry)
		return -ENOENT;

	autofree char *config_digest = digest_in_name(field(entry, "Config"));
	err = load(folder, field(entry, "Config"), config_digest, config, why);

	const json_t *layers = json_object_get(entry, "Layers");
	const json_t *listed = json_object_get(json_object_get(*config, "rootfs"), "diff_ids");
	for (size_t i = 0; i < json_array_size(layers); i++) {
		const char *path = text_of(json_array_get(layers, i));
		char *digest = digest_in_name(path);

		strlist_add(&image->paths, xstrdup(path));
		strlist_add(&image->digests,
			    digest ? digest : xstrdup(text_of(json_array_get(listed, i))));
	}
	return err;
}

static bool has_file(int folder, const char *name)
{
	return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A root file system may well hold a manifest.json of its own. */
bool oci_is_layout(int folder)
{
	json_auto_t *document = NULL;
	autobuf struct buf ignored = { 0 };

	return has_file(folder, "oci-layout") ||
	       (load(folder, "manifest.json", NULL, &document, &ignored) == 0 &&
		json_object_get(json_array_get(document, 0), "Layers"));
}

int oci_choose(int folder, const char *tag, struct oci_image *image,
	       struct image_settings *settings, struct buf *why)
{
	json_auto_t *config = NULL;
	int err = has_file(folder, "oci-layout") ? read_layout(folder, tag, image, &config, why)
						 : read_docker(folder, tag, image, &config, why);

	if (err < 0)
		return err;
	if (!runs_here(config))
		return explain(why, -ENOEXEC, "it is for %.20s/%.20s; get the one for linux/amd64",
			       field(config, "os"), field(config, "architecture"));
	if (image->paths.count > MAX_LAYERS)
		return explain(why, -E2BIG, "it has more than %d layers; squash them", MAX_LAYERS);

	const json_t *process = json_object_get(config, "config");
	const json_t *env = json_object_get(process, "Env");
	const char *workdir = field(process, "WorkingDir");
	for (size_t i = 0; i < json_array_size(env); i++)
		strlist_add(&settings->env, xstrdup(text_of(json_array_get(env, i))));
	if (workdir[0])
		settings->workdir = xasprintf("/%s", workdir + strspn(workdir, "/"));
	return 0;
}

void oci_image_free(struct oci_image *image)
{
	strlist_free(&image->paths);
	strlist_free(&image->digests);
}
