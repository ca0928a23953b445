#include "tools/runsbx/steps.h"

int steps_prepare(struct run *run, struct buf *why)
{
	return 0;
}

int steps_before_command(struct run *run, struct buf *why)
{
	return 0;
}

int steps_after_command(struct run *run, struct buf *why)
{
	return 0;
}
