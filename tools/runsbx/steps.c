#include "tools/runsbx/steps.h"

int steps_prepare(struct run *run, struct buf *why)
{
	return snapshot_prepare(run, why);
}

int steps_before_command(struct run *run, struct buf *why)
{
	return snapshot_before_command(run, why);
}

int steps_after_command(struct run *run, struct buf *why)
{
	return snapshot_after_command(run, why);
}
