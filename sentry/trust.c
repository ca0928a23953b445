#include "sentry/trust.h"

#include "fs/overlay.h"
#include "fs/vfs.h"
#include "sentry/sandbox.h"

#include <fcntl.h>

#define MAX_BUNDLE_SIZE (8u << 20)

/* Where Debian and Alpine, Fedora, SUSE and others keep the certificates that they trust. */
static const char *const system_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
};

static bool append_file(const struct actor *actor, const char *name, struct buf *out)
{
	const size_t start = out->length;
	autonode struct node *node = NULL;
	struct guest_path path;

	guest_path_set(&path, name);
	if (vfs_lookup(actor, &path, WALK_FOLLOW, &node) < 0 || !S_ISREG(node->attr.mode))
		return false;

	autoclose int fd = vfs_open(actor, &path, &(struct open_request){ .flags = O_RDONLY });
	if (fd < 0 || buf_read_all(out, fd, MAX_BUNDLE_SIZE) < 0)
		buf_truncate(out, start);
	return out->length > start;
}

static void add_file(struct node *dir, const struct actor *actor, const char *name,
		     const struct buf *text)
{
	autonode struct node *node = NULL;
	int err = dir->ops->create(dir, name, &(struct node_spec){ .mode = S_IFREG | 0444 }, &node);
	autoclose int fd = err < 0 ? err : node->ops->open(node, actor, O_WRONLY);

	err = fd < 0 ? fd : write_all(fd, text->data, text->length);
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "cannot make " TRUST_FOLDER "/%s: %s; raise --disk", name,
			     strerror(-err));
}

struct mount *trust_fs_new(struct node *root, const char *certificates)
{
	autocred struct cred *cred = cred_new(0, 0);
	struct fs_context fs = { .root = root, .cwd = root };
	struct waiter unused = { 0 };
	const struct actor actor = { .cred = cred, .fs = &fs, .waiter = &unused };
	struct mount *mount = memory_fs_new("tmpfs", 0755);
	autobuf struct buf text = { 0 };

	buf_append(&text, certificates, strlen(certificates));
	add_file(mount->root, &actor, TRUST_ADDED, &text);
	for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++) {
		if (append_file(&actor, system_bundles[i], &text))
			break;
	}
	add_file(mount->root, &actor, TRUST_BUNDLE, &text);
	mount->read_only = true;
	return mount;
}
