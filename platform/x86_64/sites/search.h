/* Finds the call sites of an ELF file that are both worth patching and safe to patch. */
#pragma once

#include "platform/x86_64/site.h"

/* Takes any bytes. Returns how many sites it found. */
size_t search_sites(const void *bytes, size_t size, struct site sites[SITES_MAX]);
