/* runsbx-sites FILE OUTPUT: takes two descriptors, and writes the file's sites (site.h). */
#include "platform/compute.h"
#include "platform/x86_64/sites/search.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define CPU_SECONDS 2

/* Makes the two descriptors standard input and output, and the only ones. */
static int keep_only(int file, int output)
{
	if (dup2(file, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0)
		return last_error();
	return check(close_range(STDERR_FILENO, ~0U, 0));
}

int main(int argc, char **argv)
{
	static struct site sites[SITES_MAX];
	struct stat st;

	if (argc != 3 || keep_only(parse_index(argv[1]), parse_index(argv[2])) < 0 ||
	    fstat(STDIN_FILENO, &st) < 0)
		fatal("this program is started by runsbx; run that instead");

	const void *file = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0);
	if (file == MAP_FAILED || confine_to_computing(CPU_SECONDS) < 0)
		return EXIT_FAILURE;

	size_t count = search_sites(file, (size_t)st.st_size, sites);
	/* Not exit(): a sanitizer's leak check could not run here. */
	_exit(write_all(STDOUT_FILENO, sites, count * sizeof(*sites)) < 0);
}
