/* Usage: view holds TEXT | view write | view fill. Looks at the view as a hostile guest could. */
#include "platform/util.h"
#include "platform/view_abi.h"
#include "platform/x86_64/stub_abi.h"
#include "test/guest/warm.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>

static void try_to_write(char *view)
{
	struct iovec local = { &(char){ 1 }, 1 }, remote = { view, 1 };

	printf("%d %d %d\n", mprotect(view, 4096, PROT_READ | PROT_WRITE) == 0,
	       madvise(view, 4096, MADV_REMOVE) == 0,
	       process_vm_writev(getpid(), &local, 1, &remote, 1, 0) > 0);
}

static int count_entries(void)
{
	DIR *dir = opendir(".");
	int count = 0;

	while (dir && readdir(dir))
		count++;
	if (dir)
		closedir(dir);
	return count;
}

/* Each change to the folder makes the sentry publish its long listing anew. */
static void fill(const volatile struct view_header *header)
{
	const int others = 100;
	char name[NAME_MAX];

	for (int i = 0; i < others; i++) {
		format_into(name, sizeof(name), "%0250d", i);
		mkdir(name, 0755);
	}
	for (uint32_t epoch = header->epoch, rounds = 0; header->epoch - epoch < 2; rounds++) {
		bool present = rounds % 2 == 0;

		if ((present ? mkdir("x", 0755) : rmdir("x")) < 0 || rounds > 10000)
			fatal("round %u: %m", rounds);
		for (int again = 0; again < 3; again++) {
			if (count_entries() != 2 + others + present ||
			    (access("x", F_OK) == 0) != present)
				fatal("a wrong answer in round %u", rounds);
		}
	}
	puts("refilled");
}

int main(int argc, char **argv)
{
	warm_fast_path();

	char *view = (char *)((const volatile struct view_context *)STUB_CONTEXT)->address;
	if (!view)
		puts("no view");
	else if (argc == 3 && streq(argv[1], "holds"))
		puts(memmem(view, VIEW_SIZE, argv[2], strlen(argv[2])) ? "yes" : "no");
	else if (argc == 2 && streq(argv[1], "write"))
		try_to_write(view);
	else
		fill((struct view_header *)view);
	return 0;
}
