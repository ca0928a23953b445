/* runsbx prune: empties the cache of unpacked images, but for those in use. */
#include "tools/runsbx/cache.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/verbs.h"

static uint64_t mebibytes(uint64_t bytes)
{
	return ALIGN_UP(bytes, 1 << 20) >> 20;
}

int verb_prune(const struct options *options)
{
	autobuf struct buf text = { 0 };
	autofree char *path = NULL;
	autoclose int cache = cache_open(&path, &text);
	struct cache_tally tally;
	int err = cache < 0 ? cache : cache_trim(cache, 0, &tally);

	if (err < 0) {
		if (cache >= 0)
			explain(&text, err, "cannot empty %s: %s; remove it by hand", path,
				strerror(-err));
		complain(text.data);
		return EXIT_RUNSBX_FAILED;
	}
	buf_printf(&text, "removed %zu image%s (%lu MiB)", tally.removed,
		   tally.removed == 1 ? "" : "s", mebibytes(tally.removed_bytes));
	if (tally.kept > 0)
		buf_printf(&text, ", kept %zu in use (%lu MiB)", tally.kept,
			   mebibytes(tally.kept_bytes));
	buf_printf(&text, "\n");
	return options->quiet ? EXIT_SUCCESS : print_result(text.data, EXIT_SUCCESS);
}
