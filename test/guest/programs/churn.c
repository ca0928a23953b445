/*
 * churn: keeps every kind of work going at once, and checks each result as it comes, so that a
 * checkpoint at any moment has something to spoil. It ends once the file "stop" is there, with a
 * line of counts; at the first fault it exits with 1. With an argument it only exits with that.
 */
#include "platform/util.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define WORDS 1024
#define EXPECT(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))

static atomic_bool stopping;

static uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
	return value ^ value >> 29;
}

static void fill(uint64_t *words, size_t count, uint64_t seed)
{
	for (size_t i = 0; i < count; i++)
		words[i] = mix(seed + i);
}

static bool holds(const uint64_t *words, size_t count, uint64_t seed)
{
	for (size_t i = 0; i < count; i++) {
		if (words[i] != mix(seed + i))
			return false;
	}
	return true;
}

static void read_all(int fd, void *to, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got = read(fd, (char *)to + done, size - done);

		EXPECT(got > 0);
		done += (size_t)got;
	}
}

static void expect_exit(pid_t child, int code)
{
	int status;

	EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == W_EXITCODE(code, 0));
}

/* The sums never leave their registers. */
__attribute__((target("avx"))) static void add_wide(void)
{
	__m256d sums = _mm256_setzero_pd();
	long double slow = 0;

	for (int i = 0; i < 100000; i++) {
		slow++;
		sums = _mm256_add_pd(sums, _mm256_set_pd(4, 3, 2, 1));
		__asm__ volatile("" : "+x"(sums));
	}
	EXPECT(sums[0] == 1e5 && sums[3] == 4e5 && slow == 1e5);
}

static void use_registers(uint64_t round)
{
	static __thread int64_t last;
	const int64_t now = monotonic_ns();

	EXPECT(now >= last);
	last = now;
	if (__builtin_cpu_supports("avx"))
		add_wide();
	usleep(200);
}

static void use_memory(uint64_t round)
{
	static struct {
		uint64_t *words, seed;
		size_t count;
	} blocks[16];
	__typeof__(&blocks[0]) block = &blocks[mix(round) % ARRAY_SIZE(blocks)];

	EXPECT(holds(block->words, block->count, block->seed));
	block->count = 1 + mix(round + 1) % 30000;
	block->words = xreallocarray(block->words, block->count, sizeof(uint64_t));
	fill(block->words, block->count, block->seed = round);
	usleep(500);
}

static void use_files(uint64_t round)
{
	static int journal = -1;
	uint64_t words[WORDS];
	struct stat st;
	autoclose int fd = open("next", O_RDWR | O_CREAT | O_EXCL, 0600);

	fill(words, WORDS, round);
	EXPECT(flock(fd, LOCK_EX) == 0 && write_all(fd, words, sizeof(words)) == 0);
	EXPECT(rename("next", "last") == 0 && stat("last", &st) == 0 &&
	       st.st_size == sizeof(words));

	autoclose int again = open("last", O_RDONLY);
	EXPECT(flock(again, LOCK_SH | LOCK_NB) < 0 && (round % 2 || unlink("last") == 0));
	read_all(again, words, sizeof(words));
	EXPECT(holds(words, WORDS, round));
	if (journal < 0)
		journal = open("journal", O_WRONLY | O_CREAT, 0600);
	EXPECT(write(journal, "x", 1) == 1 && lseek(journal, 0, SEEK_CUR) == (off_t)round + 1);
	usleep(500);
}

/* A child gets a block through a pipe, and answers in shared memory. */
static void use_processes(uint64_t round)
{
	uint64_t words[WORDS];
	pid_t *shared =
		mmap(NULL, sizeof(pid_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
	const pid_t self = getpid();
	int ends[2];

	EXPECT(shared != MAP_FAILED && pipe2(ends, O_CLOEXEC) == 0);

	pid_t child = fork();
	if (child == 0) {
		read_all(ends[0], words, sizeof(words));
		*shared = getpid();
		_exit(holds(words, WORDS, round) && getppid() == self && (round % 2 || setsid() > 0)
			      ? 7
			      : 1);
	}
	fill(words, WORDS, round);
	EXPECT(write_all(ends[1], words, sizeof(words)) == 0);
	expect_exit(child, 7);
	EXPECT(*shared == child && munmap(shared, sizeof(pid_t)) == 0);
	close(ends[0]);
	close(ends[1]);

	char *argv[] = { program_invocation_name, (char[]){ "9" }, NULL };
	EXPECT(posix_spawn(&child, argv[0], NULL, NULL, argv, environ) == 0);
	expect_exit(child, 9);
}

static void use_sockets(uint64_t round)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };
	static int listener = -1, epoll;
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = 5 };
	socklen_t size = sizeof(address);
	uint64_t words[WORDS];

	if (listener < 0) {
		listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
		epoll = epoll_create1(EPOLL_CLOEXEC);
		address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		EXPECT(bind(listener, (void *)&address, size) == 0 && listen(listener, 4) == 0);
		EXPECT(getsockname(listener, (void *)&address, &size) == 0);
		EXPECT(epoll_ctl(epoll, EPOLL_CTL_ADD, listener, &event) == 0);
	}

	autoclose int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	fill(words, WORDS, round);
	EXPECT(connect(client, (void *)&address, size) == 0 &&
	       write_all(client, words, sizeof(words)) == 0);
	usleep(300);
	EXPECT(epoll_wait(epoll, &event, 1, -1) == 1 && event.data.u64 == 5);

	autoclose int server = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	EXPECT(shutdown(client, SHUT_WR) == 0);
	usleep(300);
	read_all(server, words, sizeof(words));
	EXPECT(holds(words, WORDS, round) && read(server, words, 1) == 0);
}

static void *take_signals(void *first)
{
	siginfo_t info;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	for (int i = 0; i < 4; i++)
		EXPECT(sigwaitinfo(&set, &info) == SIGRTMIN &&
		       info.si_value.sival_int == *(const int *)first + i);
	return first;
}

/* Each signal must come once, and in its order. */
static void use_threads(uint64_t round)
{
	int first = (int)(round % 1000000) * 4;
	pthread_t thread;
	void *result;

	EXPECT(pthread_create(&thread, NULL, take_signals, &first) == 0);
	for (int i = 0; i < 4; i++) {
		const union sigval value = { .sival_int = first + i };

		EXPECT((round % 2 ? pthread_sigqueue(thread, SIGRTMIN, value)
				  : sigqueue(getpid(), SIGRTMIN, value)) == 0);
	}
	usleep(300);
	EXPECT(pthread_join(thread, &result) == 0 && result == &first);
}

static struct work {
	void (*step)(uint64_t round);
	pthread_t thread;
	uint64_t rounds;
} works[] = { { .step = use_registers }, { .step = use_memory },  { .step = use_files },
	      { .step = use_processes }, { .step = use_sockets }, { .step = use_threads } };

static void *keep_working(void *argument)
{
	struct work *work = argument;
	const pid_t tid = gettid();

	do {
		work->step(work->rounds++);
		EXPECT(gettid() == tid);
	} while (!stopping);
	return NULL;
}

int main(int argc, char **argv)
{
	uint64_t rounds = 0;
	sigset_t set;

	if (argc > 1)
		return parse_index(argv[1]);
	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	/* Under any tracer it can interrupt one thread, and be taken by another. */
	sigaddset(&set, SIGCHLD);
	EXPECT(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
	for (struct work *work = works; work < works + ARRAY_SIZE(works); work++)
		EXPECT(pthread_create(&work->thread, NULL, keep_working, work) == 0);
	while (access("stop", F_OK) < 0)
		usleep(1000);
	stopping = true;
	for (struct work *work = works; work < works + ARRAY_SIZE(works); work++) {
		EXPECT(pthread_join(work->thread, NULL) == 0);
		rounds += work->rounds;
	}
	dprintf(STDOUT_FILENO, "%lu rounds\n", rounds);
	return 0;
}
