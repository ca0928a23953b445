#include "net/dns.h"

#include "platform/buf.h"

#include <arpa/inet.h>

#define FLAG_RESPONSE 0x8000
#define OPCODE_MASK 0x7800
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define CODE_NXDOMAIN 3
#define MAX_LABEL 63
#define TYPE_AND_CLASS_SIZE 4

struct header {
	uint16_t id, flags, questions, answers, authorities, additions;
};

static bool skip_question(struct reader *reader)
{
	const uint8_t *length;

	while ((length = reader_bytes(reader, 1)) && *length > 0)
		if (*length > MAX_LABEL || !reader_bytes(reader, *length))
			return false;
	return reader_bytes(reader, TYPE_AND_CLASS_SIZE) != NULL;
}

int dns_deny(const void *query, size_t size, char answer[DNS_MAX_ANSWER])
{
	struct reader reader = reader_of(query, size);
	struct header header;

	if (!reader_bytes(&reader, sizeof(header)) || !skip_question(&reader))
		return -EBADMSG;
	memcpy(&header, query, sizeof(header));
	size -= reader.left;

	uint16_t flags = ntohs(header.flags);

	if (flags & (FLAG_RESPONSE | OPCODE_MASK) || ntohs(header.questions) != 1 ||
	    size > DNS_MAX_ANSWER)
		return -EBADMSG;

	flags = (flags & FLAG_RECURSION_DESIRED) | FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE;
	header = (struct header){
		header.id, htons(flags | CODE_NXDOMAIN), header.questions, 0, 0, 0
	};
	memcpy(answer, query, size);
	memcpy(answer, &header, sizeof(header));
	return (int)size;
}
