#!/bin/sh
# AddressSanitizer passes a clean run, and finds an overflow and, by way of ptrace, a leak.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

cat >program.c <<'END'
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *idle(void *unused)
{
	for (;;)
		pause();
}

static void *allocate(void *mode)
{
	char *block = malloc(24);

	block[strcmp(mode, "overflow") ? 23 : 24] = 1;
	if (strcmp(mode, "leak"))
		free(block);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	/* The leak check has to stop this thread. The other leaves no pointer on a live stack. */
	pthread_create(&thread, NULL, idle, NULL);
	pthread_create(&thread, NULL, allocate, argv[1]);
	return pthread_join(thread, NULL);
}
END
gcc -g -fsanitize=address -pthread -o program program.c

./program clean 2>&1
echo "clean: status 0"
for mode in leak overflow; do
	./program $mode 2>report || echo "$mode: status $?"
	cat report >&2
	grep -E '^SUMMARY: .*(leaked|overflow)' report
done
