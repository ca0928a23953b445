#include "net/dns.h"

#include "platform/buf.h"

#define FLAG_RESPONSE 0x8000
#define OPCODE_MASK 0x7800
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define POINTER_TO_QUESTION (0xc000 | NS_HFIXEDSZ)
#define TTL_SECONDS 30

struct header {
	uint16_t id, flags, questions, answers, authorities, additions;
};

struct __attribute__((packed)) record {
	uint16_t name, type, class;
	uint32_t ttl;
	uint16_t length;
};

static uint16_t read_u16(struct reader *reader)
{
	const uint8_t *bytes = reader_bytes(reader, 2);

	return bytes ? bytes[0] << 8 | bytes[1] : 0;
}

/* Writes the labels with a dot after each, and returns their length. */
static int read_name(struct reader *reader, char text[NS_MAXCDNAME])
{
	const uint8_t *size;
	int length = 0;

	while ((size = reader_bytes(reader, 1)) && *size > 0) {
		const char *label = reader_bytes(reader, *size);

		if (!label || *size > NS_MAXLABEL || length + *size >= NS_MAXCDNAME)
			return -EBADMSG;
		/* A dot inside a label must not pass for the end of one. */
		for (int i = 0; i < *size; i++)
			text[length++] = label[i] == '.' ? '?' : label[i];
		text[length++] = '.';
	}
	return length;
}

int dns_parse(const void *data, size_t size, struct dns_query *query)
{
	struct reader reader = reader_of(data, size);
	struct header header;
	char text[NS_MAXCDNAME];

	if (!reader_bytes(&reader, sizeof(header)))
		return -EBADMSG;
	memcpy(&header, data, sizeof(header));

	const int length = read_name(&reader, text);
	const uint16_t type = read_u16(&reader), class = read_u16(&reader);

	if (length < 0 || reader.failed || ntohs(header.questions) != 1 ||
	    ntohs(header.flags) & (FLAG_RESPONSE | OPCODE_MASK))
		return -EBADMSG;
	*query = (struct dns_query){ .type = type, .size = size - reader.left };
	memcpy(query->bytes, data, query->size);
	if (class == ns_c_in)
		(void)host_name_set(query->name, text, length);
	return 0;
}

size_t dns_answer(const struct dns_query *query, int code, const struct in6_addr *ip,
		  char answer[DNS_MAX_ANSWER])
{
	const bool found = ip && query->type == (ip_is_v4(ip) ? ns_t_a : ns_t_aaaa);
	struct header header;

	memcpy(&header, query->bytes, sizeof(header));
	header = (struct header){
		.id = header.id,
		.flags = htons((ntohs(header.flags) & FLAG_RECURSION_DESIRED) | FLAG_RESPONSE |
			       FLAG_RECURSION_AVAILABLE | code),
		.questions = htons(1),
		.answers = htons(found),
	};
	memcpy(answer, query->bytes, query->size);
	memcpy(answer, &header, sizeof(header));
	if (!found)
		return query->size;

	const size_t size = ip_is_v4(ip) ? NS_INADDRSZ : NS_IN6ADDRSZ;
	const struct record record = { htons(POINTER_TO_QUESTION), htons(query->type),
				       htons(ns_c_in), htonl(TTL_SECONDS), htons(size) };

	memcpy(answer + query->size, &record, sizeof(record));
	memcpy(answer + query->size + sizeof(record), ip->s6_addr + NS_IN6ADDRSZ - size, size);
	return query->size + sizeof(record) + size;
}
