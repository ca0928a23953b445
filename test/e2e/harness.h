/*
 * What end-to-end tests share. Every helper fails the running test rather than return an error.
 * A test is a process of its own, so results need not be freed.
 */
#pragma once

#include "platform/buf.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* A list of words that ends with NULL. */
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
const char *const *join_words(const char *const *first, const char *const *second);

/*
 * The stage is a temporary folder that every user can enter. It holds copies of the build's bin,
 * libexec and test/bin, of the source under source/, and all scratch folders.
 */
void stage_create(void);
void stage_remove(void);
const char *staged(const char *name);
const char *guest_program(const char *name);
const char *build_folder(void);
#define RUNSBX staged("bin/runsbx")

enum user {
	USER_CALLER,
	USER_NOBODY, /* only root can run commands as this one */
};

#define NOBODY_ID 65534

/* A new, empty folder that belongs to `user`. */
const char *scratch_folder(enum user user);
const char *path_in(const char *folder, const char *name);
void write_file(const char *path, const char *text, mode_t mode);
const char *read_file(const char *path);
bool path_exists(const char *path);
int remove_tree(int parent, const char *name);

/* All that can change below `folder`, access times aside: a line a file. */
const char *snapshot(const char *folder);
void assert_unchanged(const char *folder, const char *earlier_snapshot);
/* Fails with `what` and the first line that differs. */
void assert_same_lines(const char *expected, const char *actual, const char *what);

struct command {
	const char *const *argv;
	const char *const *env; /* NAME=VALUE, beside or in place of PATH and HOME */
	const char *folder;     /* the default is a new scratch folder */
	const char *input;      /* at most a pipeful; the default is none */
	bool keep_input_open;   /* for process_send() */
	bool terminal;          /* all three streams are one controlling terminal, read as `out` */
	enum user user;
	rlim_t max_files;
	int deadline_s;           /* only there to end a hang; the default is 30 */
	int (*before_exec)(void); /* runs in the child; -1 and errno on failure */
};

struct process {
	pid_t pid;
	int input_fd; /* with a terminal, its master */
	/* What it has written so far. */
	struct buf out, err;
	/* Once it has finished: its exit status, or -1 and the signal that ended it. */
	int status, signal;

	const char *name;
	int pidfd, out_fd, err_fd;
	int64_t deadline;
};

/* Starts a command in a session of its own, with default signals and three descriptors. */
struct process *process_start(struct command command);
void process_send(struct process *process, const char *text);
/* Waits until `text` has appeared in `out`. */
void process_await(struct process *process, const char *text);
/* Waits for its exit and the end of its output. A sanitizer's report there fails the test. */
struct process *process_finish(struct process *process);
/* The command line, status and output, for a failure's message. */
const char *process_describe(const struct process *process);

#define START(...) process_start((struct command){ __VA_ARGS__ })
#define RUN(...) process_finish(START(__VA_ARGS__))

/* The words for runsbx with these arguments, and for a shell script under it. */
#define RUNSBX_WITH(...) WORDS(RUNSBX, __VA_ARGS__)
#define SANDBOXED_SH(script) RUNSBX_WITH("--", "sh", "-c", script)

void assert_status(const struct process *process, int status);
/* Status 0, exactly `out` on standard output, and nothing on standard error. */
void assert_output(const struct process *process, const char *out);
/* `status`, no output, and one line from runsbx that mentions `cause`. */
void assert_complaint(const struct process *process, int status, const char *cause);

/* A way to run a command: on plain Linux, or under runsbx with certain flags, as some user. */
struct mode {
	const char *name;
	bool sandboxed;
	const char *const *flags;
	enum user user;
	/* If set: another runsbx, for guest_program(). */
	const char *runsbx;
	/* If set: unless $MODES names it, it runs only these areas of behaviour cases. */
	const char *areas;
};

/* The builds of test/aliased. */
#define ALIASED_RUNSBX "aliased/bin/runsbx"
#define SHIFTED_RUNSBX "shifted/bin/runsbx"

/* The modes open to the caller, or those in $MODES, plain Linux first. A NULL name ends them. */
const struct mode *modes(void);
const struct mode *modes_for(const char *area);
bool mode_is_root(const struct mode *mode);
/* Runs `command` in its folder, which a sandboxed mode must leave unchanged. */
struct process *run_in_mode(const struct mode *mode, struct command command);

/*
 * Tests that are only known at run time. add_test() registers ID or ID.SUFFIX, where ID is
 * SUITE/NAME, and SUFFIX may name a mode.
 * `body` is defined by TEST_BODY, and learns from current_id() and current_mode() which one it is.
 * Unlike Criterion's parameterised tests, each of these has a name that --filter can pick.
 */
#define TEST_BODY(name)                    \
	static void name##_steps(void);    \
	static void name(void)             \
	{                                  \
		run_as_test(name##_steps); \
	}                                  \
	static void name##_steps(void)

void run_as_test(void (*steps)(void));
void add_test(struct criterion_test_set *set, const char *id, const char *suffix,
	      void (*body)(void));
const char *current_id(void);
const struct mode *current_mode(void);

void add_behaviour_tests(struct criterion_test_set *set);
void add_egress_tests(struct criterion_test_set *set);
void add_model_tests(struct criterion_test_set *set);
void add_program_tests(struct criterion_test_set *set);

/* Runs `command` in a locked-down container, or skips the test if none can start. */
struct process *run_in_container(struct command command);
