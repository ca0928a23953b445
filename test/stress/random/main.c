/*
 * random-calls SEED MILLISECONDS: keeps a few workers making random syscalls, and replaces those
 * that die or block. Prints the calls made, those that succeeded, and the workers used.
 */
#include "test/stress/random/random.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#define EXIT_PATIENCE_MS 1000
#define WORKERS 3
#define MAX_THREADS 3
#define MAX_CHILDREN 2
#define CALLS_PER_THREAD 300
#define WORKER_LIFE_MS 400
#define TICK_US 3000
/* However slow the machine, a run does this much. */
#define MIN_CALLS 5000

static struct tally {
	_Atomic unsigned long calls, successes;
} * tally;

struct worker {
	pid_t pid;
	int64_t deadline;
};

static void make_call(void)
{
	const struct shape *shape = random_shape();
	long arg[6] = { 0 };

	for (size_t i = 0; shape->arguments[i]; i++)
		arg[i] = argument(shape, shape->arguments[i]);
	tally->calls++;
	if (syscall(shape->nr, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]) != -1)
		tally->successes++;
}

static void *make_calls(void *seed)
{
	seed_thread((uintptr_t)seed);
	note_relative(gettid());
	for (int i = 0; i < CALLS_PER_THREAD; i++)
		make_call();
	return NULL;
}

static void on_signal(int number)
{
}

/* The ticks end calls that block, and land in the middle of those that do not. */
static void start_ticks(void)
{
	const struct sigaction action = { .sa_handler = on_signal };
	const struct itimerval period = { { 0, TICK_US }, { 0, TICK_US } };

	sigaction(SIGALRM, &action, NULL);
	sigaction(SIGUSR1, &action, NULL);
	setitimer(ITIMER_REAL, &period, NULL);
}

static void confine_worker(void)
{
	static const int nuisances[] = { SIGPIPE, SIGXFSZ, SIGIO, SIGHUP, SIGTTOU, SIGTTIN };

	setpgid(0, 0);
	setrlimit(RLIMIT_AS, &(struct rlimit){ 256 << 20, 256 << 20 });
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1 << 20, 1 << 20 });
	for (size_t i = 0; i < ARRAY_SIZE(nuisances); i++)
		(void)signal(nuisances[i], SIG_IGN);
	/* The test's own streams must carry nothing but the result. */
	closefrom(0);
	open("/dev/null", O_RDWR);
	open(".", O_RDONLY);
	open("file", O_RDONLY | O_NONBLOCK);
}

static void start_child(void)
{
	void *seed = (void *)below(UINT64_MAX);
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		start_ticks();
		make_calls(seed);
		_exit(0);
	}
	if (child < 0)
		return;
	note_relative(child);
	if (below(3) == 0)
		ptrace(below(2) ? PTRACE_ATTACH : PTRACE_SEIZE, child, NULL, NULL);
}

static _Noreturn void work(uint64_t seed, pid_t sentry)
{
	pthread_t thread;

	seed_thread(seed);
	confine_worker();
	arguments_init(sentry);
	start_ticks();
	set_scene();
	/* So that the children have descriptors in common. */
	for (uint64_t i = below(20); i > 0; i--)
		make_call();
	for (uint64_t i = below(MAX_CHILDREN + 1); i > 0; i--)
		start_child();
	for (uint64_t i = below(MAX_THREADS); i > 0; i--)
		pthread_create(&thread, NULL, make_calls, (void *)below(UINT64_MAX));
	make_calls((void *)below(UINT64_MAX));
	_exit(0);
}

static struct worker start_worker(void)
{
	uint64_t seed = below(UINT64_MAX);
	pid_t sentry = getppid(), pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid == 0)
		work(seed, sentry);
	return (struct worker){ pid, monotonic_ns() + WORKER_LIFE_MS * NS_PER_MS };
}

static bool is_spent(const struct worker *worker)
{
	siginfo_t info = { 0 };

	return monotonic_ns() > worker->deadline ||
	       waitid(P_PID, worker->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

/* Its group first, while its id cannot have been reused. A tracer among them may hold it back. */
static void end_worker(const struct worker *worker)
{
	kill(-worker->pid, SIGKILL);
	kill(worker->pid, SIGKILL);
	/*
	 * Two that trace each other can hold it in its exit stop for good, on Linux too. It is then
	 * left for the end of the sandbox. A hung sentry still shows, since it serves each wait.
	 */
	for (int i = 0; i < EXIT_PATIENCE_MS; i++) {
		pid_t ended = waitpid(worker->pid, NULL, WNOHANG);

		if (ended < 0)
			err(1, "waitpid");
		if (ended > 0)
			return;
		usleep(1000);
	}
}

/* A sentry that has leaked all its descriptors, or lost track of them, fails here. */
static void check_sentry(void)
{
	int fd = memfd_create("check", 0);
	struct stat st;

	if (fd < 0 || write(fd, "x", 1) != 1 || fstat(fd, &st) < 0 || st.st_size != 1)
		err(1, "the sentry no longer serves");
}

int main(int argc, char **argv)
{
	struct worker workers[WORKERS];
	unsigned long started = WORKERS;

	if (argc != 3 || parse_index(argv[1]) < 0 || parse_index(argv[2]) < 0)
		errx(1, "usage: random-calls SEED MILLISECONDS");
	if (!getenv("RUNSBX_TEST_JAIL"))
		errx(1, "this destroys what it can reach; run it under jail");
	int64_t end = monotonic_ns() + parse_index(argv[2]) * NS_PER_MS;
	seed_thread(parse_index(argv[1]));
	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (tally == MAP_FAILED)
		err(1, "mmap");

	for (size_t i = 0; i < WORKERS; i++)
		workers[i] = start_worker();
	for (size_t i = 0; monotonic_ns() < end || tally->calls < MIN_CALLS;
	     i = (i + 1) % WORKERS) {
		if (is_spent(&workers[i])) {
			end_worker(&workers[i]);
			workers[i] = start_worker();
			started++;
		}
		usleep(2000);
	}
	for (size_t i = 0; i < WORKERS; i++)
		end_worker(&workers[i]);
	check_sentry();
	printf("%lu %lu %lu\n", tally->calls, tally->successes, started);
	return 0;
}
