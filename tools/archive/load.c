/* load ARCHIVE-FD NAME SOCKET-FD ROOM PROGRESS-FD: sends an archive's members to a sentry. */
#include <sys/mman.h>

#include "tools/archive/commands.h"
#include "tools/archive/unpack.h"
#include "tools/runsbx/message.h"

struct load {
	const char *name;
	struct change_source *source;
	struct transfer transfer;
	/* How many more bytes the sandbox can hold. The sentry checks too, but only what it gets.
	 */
	uint64_t room;
};

static int refuse_size(const struct load *load, struct buf *why)
{
	return explain(why, -ENOSPC,
		       "the archive '%s' unpacks to more than the sandbox may hold; raise --disk",
		       load->name);
}

static int fill(struct load *load, int memfd, uint64_t size, struct buf *why)
{
	struct stretch stretch;
	int err = load->source->dense && size > load->room ? refuse_size(load, why)
							   : check(ftruncate(memfd, (off_t)size));

	while (err == 0 && (err = load->source->read(load->source, &stretch, why)) > 0) {
		if (stretch.cost > load->room)
			return refuse_size(load, why);
		load->room -= stretch.cost;
		err = stretch_write(memfd, &stretch);
	}
	return err;
}

static int send_change(struct load *load, const struct change *change, struct buf *why)
{
	struct record record = { .type = RECORD_CHANGE, .change = *change };

	if (change->size) {
		autoclose int memfd = check(memfd_create("runsbx", MFD_CLOEXEC));
		int err = memfd < 0 ? memfd : fill(load, memfd, change->size, why);

		if (err < 0 && !why->length)
			explain(why, err, "cannot unpack '%s' from '%s': %s; free some memory",
				change->path, load->name, strerror(-err));
		if (err < 0)
			return err;
		record.contents = CONTENTS_GIVEN;
		record.fd = take_fd(&memfd);
	}
	return transfer_send(&load->transfer, &record);
}

int command_load(char *const *args, struct buf *why)
{
	autosource struct change_source *source =
		changes_from_archive(parse_index(args[0]), args[1]);
	struct load load = { .name = args[1],
			     .source = source,
			     .transfer.socket = parse_index(args[2]),
			     .room = strtoull(args[3], NULL, 10) };
	struct change change;
	int err;

	source->progress = progress_start(parse_index(args[4]), "importing");
	while ((err = source->next(source, &change, why)) > 0 &&
	       (err = send_change(&load, &change, why)) == 0)
		continue;
	progress_clear(&source->progress);
	/* The sentry passes a failure on to the user, and tells of its own. */
	if (err == 0 || why->length)
		(void)transfer_send(&load.transfer,
				    &(struct record){ .type = err < 0 ? RECORD_FAILED : RECORD_END,
						      .text = why->data });
	transfer_free(&load.transfer);
	return err < 0;
}
