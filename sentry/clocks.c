#include "sentry/clocks.h"

static bool shifted;

void clocks_shift(void)
{
	shifted = true;
}

bool clocks_are_shifted(void)
{
	return shifted;
}
