#include "fs/transfer.h"

#include <poll.h>
#include <sys/socket.h>

/* A packet is closed once it is half full, so no record may take more than the other half. */
#define PACKET_FULL (TRANSFER_MAX_PACKET / 2)
#define XATTRS_PER_RECORD (32u << 10)
#define MAX_TEXT 4096

#define IN_FLIGHT_RETRY_MS 1

int transfer_pair(int ends[2])
{
	return check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
}

static void close_fds(struct transfer *transfer)
{
	while (transfer->fds_taken < transfer->fd_count)
		close_fd(&transfer->fds[transfer->fds_taken++]);
	transfer->fd_count = transfer->fds_taken = 0;
}

void transfer_free(struct transfer *transfer)
{
	close_fds(transfer);
	close_fd(&transfer->socket);
	buf_free(&transfer->queue);
	buf_free(&transfer->xattrs);
	free(take_ptr(&transfer->packet));
}

static void begin_record(struct transfer *transfer, enum record_type type)
{
	struct buf *queue = &transfer->queue;

	if (!queue->length || queue->length - transfer->last_packet >= PACKET_FULL) {
		transfer->last_packet = queue->length;
		buf_put_u32(queue, 0);
	}
	buf_put_u32(queue, type);
}

static void end_record(struct transfer *transfer)
{
	const uint32_t length =
		(uint32_t)(transfer->queue.length - transfer->last_packet - sizeof(length));

	memcpy(transfer->queue.data + transfer->last_packet, &length, sizeof(length));
}

static void put_xattrs(struct transfer *transfer, struct reader xattrs)
{
	while (xattrs.left) {
		const uint32_t size = (uint32_t)MIN(xattrs.left, XATTRS_PER_RECORD);

		begin_record(transfer, RECORD_XATTRS);
		buf_put_u32(&transfer->queue, size);
		buf_append(&transfer->queue, reader_bytes(&xattrs, size), size);
		end_record(transfer);
	}
}

void transfer_put(struct transfer *transfer, const struct record *record)
{
	const bool exact = record->type == RECORD_CHANGE && record->change.identity.known;

	if (record->type == RECORD_CHANGE)
		put_xattrs(transfer, record->change.xattrs);
	begin_record(transfer, exact ? RECORD_EXACT_CHANGE : record->type);
	if (exact)
		change_encode_identity(&transfer->queue, &record->change.identity);
	if (record->type == RECORD_CHANGE) {
		change_encode(&transfer->queue, &record->change);
		buf_put_u32(&transfer->queue, record->contents);
		if (record->contents != CONTENTS_NONE)
			transfer->fds[transfer->fd_count++] = record->fd;
	} else if (record->type != RECORD_END) {
		autofree char *text = xasprintf("%.*s", MAX_TEXT, record->text);

		buf_put_string(&transfer->queue, text);
	}
	end_record(transfer);
}

bool transfer_is_full(const struct transfer *transfer)
{
	return transfer->fd_count == PACKET_MAX_FDS || transfer->queue.length >= PACKET_FULL;
}

/* The descriptors of the whole queue go with its first packet. */
int transfer_flush(struct transfer *transfer)
{
	struct buf *queue = &transfer->queue;

	while (queue->length) {
		uint32_t length;

		memcpy(&length, queue->data, sizeof(length));
		int err = packet_send(transfer->socket,
				      (struct iovec){ queue->data + sizeof(length), length },
				      transfer->fds, transfer->fd_count);
		if (err < 0)
			return err;
		close_fds(transfer);

		const size_t sent = sizeof(length) + length;
		memmove(queue->data, queue->data + sent, queue->length - sent);
		buf_truncate(queue, queue->length - sent);
		transfer->last_packet -= MIN(sent, transfer->last_packet);
	}
	return 0;
}

int transfer_send(struct transfer *transfer, const struct record *record)
{
	struct pollfd slot = { .fd = transfer->socket, .events = POLLOUT };
	int err;

	transfer_put(transfer, record);
	if (record->type < RECORD_FAILED && !transfer_is_full(transfer))
		return 0;
	while ((err = transfer_flush(transfer)) == -EAGAIN || err == -ETOOMANYREFS)
		(void)poll(&slot, err == -EAGAIN, err == -EAGAIN ? -1 : IN_FLIGHT_RETRY_MS);
	return err;
}

static int receive_packet(struct transfer *transfer)
{
	if (!transfer->packet)
		transfer->packet = xreallocarray(NULL, TRANSFER_MAX_PACKET, 1);

	int fds[PACKET_MAX_FDS];
	uint32_t count;
	const ssize_t got = packet_receive(transfer->socket,
					   (struct iovec){ transfer->packet, TRANSFER_MAX_PACKET },
					   fds, &count);
	if (got < 0)
		return (int)got;
	if (count) {
		close_fds(transfer);
		transfer->fd_count = count;
		memcpy(transfer->fds, fds, count * sizeof(int));
	}
	transfer->rest = reader_of(transfer->packet, (size_t)got);
	return 0;
}

static int take_xattrs(struct transfer *transfer)
{
	const uint32_t size = reader_u32(&transfer->rest);
	const void *bytes = reader_bytes(&transfer->rest, size);

	if (!bytes || !size || size > CHANGE_MAX_XATTR_BYTES - transfer->xattrs.length)
		return -EBADMSG;
	buf_append(&transfer->xattrs, bytes, size);
	return 0;
}

static int take_change(struct transfer *transfer, struct record *record)
{
	struct change *change = &record->change;

	change_decode(&transfer->rest, change);
	record->contents = (enum contents_kind)reader_u32(&transfer->rest);
	change->xattrs = reader_of(transfer->xattrs.data, transfer->xattrs.length);
	transfer->xattrs_used = true;
	if (transfer->rest.failed || change_fault(change) || record->contents > CONTENTS_GIVEN)
		return -EBADMSG;

	const bool is_file = change->kind == CHANGE_PUT && S_ISREG(change->mode);
	if (record->contents == CONTENTS_NONE)
		return is_file && change->size ? -EBADMSG : 0;
	if (!is_file || transfer->fds_taken == transfer->fd_count)
		return -EBADMSG;
	record->fd = transfer->fds[transfer->fds_taken++];
	return 0;
}

int transfer_next(struct transfer *transfer, struct record *record)
{
	struct reader *rest = &transfer->rest;

	if (transfer->xattrs_used)
		buf_free(&transfer->xattrs);
	transfer->xattrs_used = false;
	do {
		int err = rest->left ? 0 : receive_packet(transfer);

		if (err < 0)
			return err;
		*record = (struct record){ .type = (enum record_type)reader_u32(rest), .fd = -1 };
		if (record->type == RECORD_XATTRS && take_xattrs(transfer) < 0)
			return -EBADMSG;
	} while (record->type == RECORD_XATTRS);

	if (record->type == RECORD_EXACT_CHANGE) {
		change_decode_identity(rest, &record->change.identity);
		record->type = RECORD_CHANGE;
	}
	if (record->type == RECORD_CHANGE)
		return take_change(transfer, record);
	if (record->type != RECORD_END)
		record->text = reader_string(rest);
	return rest->failed || record->type > RECORD_END ? -EBADMSG : 0;
}
