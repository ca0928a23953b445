#!/bin/sh
# musl uses the older system calls and has its own loader. Built both static and dynamic.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

cat >program.c <<'END'
#include <assert.h>
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void *write_file(void *name)
{
	FILE *file = fopen(name, "w");

	assert(file && fputs("from a thread\n", file) >= 0 && !fclose(file));
	return NULL;
}

int main(void)
{
	struct dirent **entries;
	struct stat status;
	pthread_t thread;

	setlinebuf(stdout);
	assert(!mkdir("folder", 0755));
	assert(!pthread_create(&thread, NULL, write_file, "folder/old"));
	assert(!pthread_join(thread, NULL));
	assert(!rename("folder/old", "folder/new") && !symlink("new", "folder/link"));
	assert(!stat("folder/link", &status));
	printf("%s %o %ld\n", realpath("folder/link", NULL), status.st_mode, (long)status.st_size);
	for (int i = 0, count = scandir("folder", &entries, NULL, alphasort); i < count; i++)
		puts(entries[i]->d_name);
	return system("cat folder/link && rm -r folder") != 0;
}
END
musl-gcc -static -o static program.c
musl-gcc -o dynamic program.c
./static
./dynamic
