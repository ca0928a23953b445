/*
 * States that random calls would hardly ever reach, for a worker to start from. Any step may fail,
 * since other workers wreck the same tree.
 */
#include "test/stress/random/random.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>

static void open_files(void)
{
	static const char *const folders[] = { ".", "share", "/dev/shm", "dir" };
	const char *folder = PICK(folders);

	chmod(".", 0777);
	mkdir(folder, 0777);
	chmod(folder, 0777);

	int dir = open(folder, O_RDONLY);
	int file = openat(dir, "file", O_RDWR | O_CREAT | O_NONBLOCK, 0777);
	fsetxattr(file, "user.a", "value", 5, 0);
	mkdirat(dir, "a", 0777);
	mkfifoat(dir, "fifo", 0777);
	(void)openat(dir, "fifo", O_RDWR | O_NONBLOCK);
	(void)openat(dir, "file", O_PATH);
}

static void watch_files(void)
{
	int fd = inotify_init1(IN_NONBLOCK);

	inotify_add_watch(fd, ".", IN_ALL_EVENTS);
	inotify_add_watch(fd, "file", IN_ALL_EVENTS);
	inotify_add_watch(fd, "share", IN_ALL_EVENTS);
}

static void open_terminal(void)
{
	int master = open("/dev/ptmx", O_RDWR | O_NONBLOCK);

	ioctl(master, TIOCSPTLCK, &(int){ 0 });
	ioctl(master, TIOCGPTPEER, O_RDWR | O_NONBLOCK);
}

/* Leaves a bound socket with two peers, one of them accepted if the type has connections. */
static void connect_sockets(void)
{
	static const int types[] = { SOCK_STREAM, SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET };
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	struct sockaddr_in port = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int type = PICK(types) | SOCK_NONBLOCK, family = below(2) ? AF_UNIX : AF_INET;
	void *address = family == AF_UNIX ? (void *)&name : (void *)&port;
	socklen_t size = family == AF_UNIX ? sizeof(name) : sizeof(port);
	int server = socket(family, type, 0);

	/* A Unix address with no name asks for one. */
	if (bind(server, address, family == AF_UNIX ? sizeof(sa_family_t) : size) < 0 ||
	    getsockname(server, address, &size) < 0)
		return;
	listen(server, (int)below(3));
	for (int i = 0; i < 2; i++) {
		int client = socket(family, type, 0);

		if (connect(client, address, size) == 0 || errno == EINPROGRESS)
			send(client, "data", 4, 0);
	}
	(void)accept(server, NULL, NULL);
}

static void make_ipc_objects(void)
{
	const struct {
		long type;
		char text[8];
	} message = { 1, "message" };
	key_t key = 1 + (key_t)below(3);
	int queue = msgget(key, IPC_CREAT | 0666), set = semget(key, 3, IPC_CREAT | 0666);

	msgsnd(queue, &message, sizeof(message.text), IPC_NOWAIT);
	semop(set, &(struct sembuf){ 0, 1, SEM_UNDO | IPC_NOWAIT }, 1);
	note_ipc_ids(shmget(key, 1, IPC_CREAT | 0666), set, queue);
}

void set_scene(void)
{
	static void (*const scenes[])(void) = { open_files,    open_files,      watch_files,
						open_terminal, connect_sockets, connect_sockets };

	for (int i = 0; i < 4; i++)
		PICK(scenes)();
	make_ipc_objects();
}
