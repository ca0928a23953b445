#include "tools/serve/connection.h"

#include <sys/socket.h>

#include "tools/serve/lock.h"
#include "tools/serve/settings.h"

/* A client that has a key has shown it by this time. */
#define EVICTION_AGE_NS (2 * NS_PER_SEC)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list connections;
static size_t count;

/* So that those who merely hold connections open cannot keep out those who have a key. */
static bool evict_stranger(int64_t now)
{
	list_for_each(connection, &connections, struct connection, link) {
		if (now - connection->opened < EVICTION_AGE_NS)
			break;
		if (!connection->trusted && !connection->evicted) {
			connection->evicted = true;
			(void)shutdown(connection->fd, SHUT_RDWR);
			return true;
		}
	}
	return false;
}

struct connection *connection_open(int fd)
{
	struct connection *connection = xcalloc(1, sizeof(*connection));
	HOLD(&lock);

	connection->fd = fd;
	connection->opened = monotonic_ns();
	connection->over_limit =
		++count > settings.max_connections && !evict_stranger(connection->opened);
	connection_await_client(connection);
	list_append(&connections, &connection->link);
	return connection;
}

void connection_close(struct connection *connection)
{
	HOLD(&lock);

	list_remove(&connection->link);
	count--;
	free(connection);
}

bool connection_may_stay(const struct connection *connection)
{
	return connection->trusted && connections_count() <= settings.max_connections / 2;
}

void connection_await_client(struct connection *connection)
{
	connection->deadline =
		monotonic_ns() + (connection->trusted ? CLIENT_PATIENCE_NS : STRANGER_PATIENCE_NS);
}

void connection_stop_clock(struct connection *connection)
{
	connection->deadline = INT64_MAX;
}

void connections_cut(int64_t time)
{
	HOLD(&lock);

	list_for_each(connection, &connections, struct connection, link) {
		if (connection->deadline <= time)
			(void)shutdown(connection->fd, SHUT_RDWR);
	}
}

size_t connections_count(void)
{
	HOLD(&lock);

	return count;
}
