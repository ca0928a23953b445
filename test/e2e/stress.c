#include "test/e2e/stress.h"

#include <fcntl.h>
#include <stdio.h>

int stress_setting(const char *name, int fallback)
{
	const char *text = getenv(name);
	int value = text ? parse_index(text) : fallback;

	cr_assert(value >= 0, "%s is no number", name);
	return value;
}

void stress_count(const char *what, unsigned long count)
{
	const char *path = getenv("STRESS_COUNTS");

	if (!path)
		return;
	autoclose int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	cr_assert(fd >= 0 && dprintf(fd, "%lu %s\n", count, what) > 0, "cannot write %s: %m", path);
}
