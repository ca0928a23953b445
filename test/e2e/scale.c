/* More files than there are descriptors, on either side of the overlay. */
#include "test/e2e/tree.h"

#define DEADLINE_S 900

Test(scale, many_new_files_under_a_low_limit)
{
	const char *many_files = guest_program("many_files"), *folder = scratch_folder(USER_CALLER);
	const char *script = "$0 write 300000 && $0 check 300000";
	const char *before = snapshot(folder);

	assert_output(RUN(.argv = RUNSBX_WITH("--", "sh", "-c", script, many_files),
			  .folder = folder, .max_files = 4096, .deadline_s = DEADLINE_S),
		      "300000\n");
	assert_unchanged(folder, before);
}

Test(scale, many_image_files_under_a_low_limit)
{
	const char *many_files = guest_program("many_files"), *folder = scratch_folder(USER_CALLER);
	const char *script = "$0 check 3000 && $0 write 3000 && $0 check 3000 && rm -r * && ls";

	assert_output(RUN(.argv = WORDS(many_files, "write", "3000"), .folder = folder), "");
	const char *before = snapshot(folder);
	assert_output(RUN(.argv = RUNSBX_WITH("--", "sh", "-c", script, many_files),
			  .folder = folder, .max_files = 256, .deadline_s = DEADLINE_S),
		      "3000\n3000\n");
	assert_unchanged(folder, before);
}

/* The misses push everything that counts as unchanged out of the cache of the image. */
Test(scale, a_new_link_to_an_image_file_outlasts_the_cache)
{
	const char *script = "ln a/file b/link; echo new >b/link; n=0;"
			     "while [ $n -lt 200000 ]; do [ ! -e $n ]; n=$((n + 1)); done;"
			     "cat a/file";

	assert_output(RUN(.argv = sandboxed_script(NULL, script), .folder = TREE("a/file", "b/"),
			  .deadline_s = DEADLINE_S),
		      "new\n");
}
