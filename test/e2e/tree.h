/* Scratch trees for the tests of what a guest sees. */
#pragma once

#include "test/e2e/harness.h"

/*
 * A new scratch folder with these entries, and the folders that lead to them. "NAME/" is a folder,
 * "NAME -> TARGET" a symlink, and any other a file that holds its own name and a newline.
 */
const char *scratch_tree(const char *const *entries);
#define TREE(...) scratch_tree(WORDS(__VA_ARGS__))

/* The words for a script under `sh -eu`, in a sandbox with these flags, which may be NULL. */
const char *const *sandboxed_script(const char *const *flags, const char *script);
