/* many_files write|check COUNT: numbered files in numbered folders, each holding its own path. */
#include "platform/util.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* Enough that folders, too, outnumber the descriptors that a test allows. */
#define FOLDERS 500

static void write_one(const char *path)
{
	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

	if (fd < 0 || write_all(fd, path, strlen(path)) < 0)
		fatal("cannot write %s: %m", path);
}

static void check_one(const char *path)
{
	char text[64];

	if (read_small_file(AT_FDCWD, path, text, sizeof(text)) < 0)
		fatal("cannot read %s: %m", path);
	if (!streq(text, path))
		fatal("%s holds \"%s\"", path, text);
}

int main(int argc, char **argv)
{
	int count = argc == 3 ? parse_index(argv[2]) : -1;

	if (count < 0)
		fatal("usage: many_files write|check COUNT");
	bool writing = streq(argv[1], "write");
	for (int i = 0; i < count; i++) {
		autofree char *folder = xasprintf("%d", i % FOLDERS);
		autofree char *path = xasprintf("%s/%d", folder, i);

		if (writing && i < FOLDERS && mkdir(folder, 0755) < 0 && errno != EEXIST)
			fatal("cannot make %s: %m", folder);
		(writing ? write_one : check_one)(path);
	}
	if (!writing)
		printf("%d\n", count);
	return 0;
}
