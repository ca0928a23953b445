/* Finding one image in an OCI layout, or in what `docker save` writes, once that is a folder. */
#pragma once

#include "tools/runsbx/cache.h"

/* Zeroed, it is empty. */
struct oci_image {
	/* For each layer, lowest first: its path in the folder, and its "ALGORITHM:HEX". */
	struct strlist paths, digests;
};

bool oci_is_layout(int folder);

/*
 * Chooses the image for x86-64 Linux that `tag` names, or with "" the only one. Fills in the
 * variables and the working folder of `settings`.
 */
int oci_choose(int folder, const char *tag, struct oci_image *image,
	       struct image_settings *settings, struct buf *why);

void oci_image_free(struct oci_image *image);

/* Opens a regular file that lies in `folder`. Unless `digest` is NULL, checks it against that. */
int oci_open(int folder, const char *path, const char *digest, struct buf *why);

/* Adds the digest of all in `fd` and then `suffix`, in hexadecimal: sha256, sha512 or -ENOTSUP. */
int oci_digest(int fd, const char *algorithm, const char *suffix, struct buf *hex);
