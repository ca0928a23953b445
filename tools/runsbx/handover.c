#include "tools/runsbx/handover.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "tools/runsbx/flags.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"

static int write_flags(const struct options *options)
{
	autoclose int file = check(memfd_create("flags", 0));
	autobuf struct buf words = { 0 };

	if (file < 0)
		return file;
	for (size_t i = 0; i < options->spelled.count; i++)
		buf_put_string(&words, options->spelled.items[i]);

	const int err = write_all(file, words.data, words.length);
	if (err < 0)
		return err;
	return lseek(file, 0, SEEK_SET) < 0 ? last_error() : take_fd(&file);
}

int handover_exec(const char *helper, const struct options *options)
{
	autofree char *self = realpath("/proc/self/exe", NULL);
	autofree char *path = helper_path(helper);
	autobuf struct buf why = { 0 };
	autoclose int file = write_flags(options);
	char number[HELPER_NUMBER_SIZE];

	if (file < 0) {
		explain(&why, file, "cannot make a memfd: %s; see runsbx doctor", strerror(-file));
	} else if (helper_check(helper, &why) == 0) {
		execl(path, helper, self, helper_number(number, file), NULL);
		explain(&why, 0, "cannot start %s: %m; install the libraries that it needs", path);
	}
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}

const struct flag *spelled_flag(const char *word, const char **value)
{
	const char *start = word + strspn(word, "-");
	const size_t length = strcspn(start, "=");
	autofree char *name = xasprintf("%.*s", (int)length, start);

	*value = start + length + (start[length] == '=');
	return flag_named(name);
}

int handover_accept(char *const *argv, struct options *options, const char **runsbx,
		    struct buf *why)
{
	autoclose int file = argv[0] && argv[1] && argv[2] ? parse_index(argv[2]) : -1;
	autobuf struct buf words = { 0 };
	int err = 0;

	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return explain(why, last_error(), "cannot hide this process's memory: %m");
	if (file < 0 || buf_read_all(&words, file, CONTROL_MAX_PAYLOAD) < 0)
		return explain(why, -EINVAL, "this program is a part of runsbx; see runsbx --help");
	*runsbx = argv[1];
	for (struct reader reader = reader_of(words.data, words.length); err == 0 && reader.left;) {
		char *word = xstrdup(reader_string(&reader));
		const char *value;
		const struct flag *flag = spelled_flag(word, &value);

		strlist_add(&options->policy_values, word);
		err = flag ? flag_apply(options, flag, value, why)
			   : explain(why, -EINVAL, "runsbx and its libexec folder do not match");
	}
	return err;
}
