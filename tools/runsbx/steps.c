#include "tools/runsbx/steps.h"

#include "tools/runsbx/keep.h"

int steps_prepare(struct run *run, struct buf *why)
{
	int err = restore_hide_key(run, why);

	if (err == 0)
		err = snapshot_prepare(run, why);
	return err < 0 ? err : keep_prepare(run, why);
}

int steps_before_command(struct run *run, struct buf *why)
{
	const int err = snapshot_before_command(run, why);

	return err < 0 ? err : restore_before_command(run, why);
}

int steps_after_command(struct run *run, struct buf *why)
{
	autobuf struct buf later = { 0 };
	const int saved = snapshot_after_command(run, why);
	/* One way of keeping results is not to fail with another. */
	const int kept = keep_results(run, saved < 0 ? &later : why);

	return saved < 0 ? saved : kept;
}
