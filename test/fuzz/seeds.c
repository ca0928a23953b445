/* seeds: writes a few valid inputs for each target, as TARGET/seed-N in the working folder. */
#include "fs/image_format.h"
#include "fs/transfer.h"
#include "platform/x86_64/cpu.h"
#include "platform/x86_64/vdso.h"
#include "sentry/checkpoint/files/parts.h"
#include "sentry/checkpoint/lineage.h"
#include "sentry/checkpoint/region.h"
#include "sentry/control.h"

#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/stat.h>

static void save(const char *target, const void *data, size_t size)
{
	static int count;
	autofree char *path = xasprintf("%s/seed-%d", target, count++);

	(void)mkdir(target, 0755);
	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	if (fd < 0 || write_all(fd, data, size) < 0)
		err(1, "%s", path);
}

static void save_text(const char *target, const char *text)
{
	save(target, text, strlen(text));
}

static void save_elf(Elf64_Half type, Elf64_Addr base)
{
	struct program {
		Elf64_Ehdr header;
		Elf64_Phdr table[4];
		char interpreter[8];
	} file = {
		.header = { .e_ident = ELFMAG "\2\1\1", .e_type = type, .e_machine = EM_X86_64,
			    .e_entry = base, .e_phoff = offsetof(struct program, table),
			    .e_phentsize = sizeof(Elf64_Phdr), .e_phnum = ARRAY_SIZE(file.table) },
		.table = {
			{ PT_INTERP, PF_R, offsetof(struct program, interpreter), 0, 0, 8, 8, 1 },
			{ PT_LOAD, PF_R | PF_X, 0, base, 0, sizeof(file), sizeof(file), 4096 },
			{ PT_LOAD, PF_R | PF_W, 0, base + 4096, 0, 16, 8192, 4096 },
			{ .p_type = PT_GNU_STACK },
		},
		.interpreter = "/lib/ld",
	};

	save("elf", &file, sizeof(file));
}

#define SAVE_PAYLOAD(kind, type, ...)                                    \
	do {                                                             \
		autobuf struct buf payload = { 0 };                      \
                                                                         \
		control_encode_##kind(&payload, &(type){ __VA_ARGS__ }); \
		save("control", payload.data, payload.length);           \
	} while (0)

static void save_payloads(void)
{
	const char *words[] = { "A=b", NULL };

	SAVE_PAYLOAD(config, struct sandbox_config, .mount_count = 1,
		     .mounts = &(struct mount_spec){ "/a", "/b", true }, .rule_count = 1,
		     .rules = &(struct rule){ RULE_HIDE, false, "/a/*", "reason" });
	SAVE_PAYLOAD(command, struct command_spec, .argv = words, .envp = words, .workdir = "/",
		     .user = "", .fd_count = 2, .fd_numbers = { 0, 1 }, .terminal_fd = -1);
	SAVE_PAYLOAD(verdict, struct verdict, true, "reason");
	SAVE_PAYLOAD(signal, struct signal_request, SIGTERM, SIGNAL_GROUP);
	SAVE_PAYLOAD(report, struct command_report, .limit = LIMIT_DISK);
	SAVE_PAYLOAD(failure, struct command_failure, EXIT_NOT_FOUND, "message");
}

static void save_frames(void)
{
	autobuf struct buf stream = { 0 };
	const uint32_t frames[] = { CONTROL_KILL, 0, CONTROL_SIGNAL, 8, SIGTERM, SIGNAL_GROUP };

	buf_append(&stream, "\4", 1);
	buf_append(&stream, frames, sizeof(frames));
	save("framing", stream.data, stream.length);
}

#define SAVE_BYTES(target, text) save(target, text, sizeof(text) - 1)

static void save_greetings(void)
{
	SAVE_BYTES("dns", "id\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1");
	SAVE_BYTES("greeting", "\7\x16\3\1\0\x3e\1\0\0\x3a\3\3thirty-two bytes of random data."
			       "\0\0\2\x13\1\1\0\0\x0f\0\0\0\x0b\0\x09\0\0\6a.test");
	SAVE_BYTES("greeting", "\7POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\n"
			       "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"
			       "GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n");
}

static const struct change changes[] = {
	{ CHANGE_PUT, "", "", .mode = S_IFDIR | 0755, .identity.mount = "/" },
	{ CHANGE_PUT, "a", "", .mode = S_IFDIR | 0755 },
	{ CHANGE_PUT, "a/b/f", "", .mode = S_IFREG | 0644, .size = 1 },
	{ CHANGE_PUT, "a/s", "..", .mode = S_IFLNK | 0777 },
	{ CHANGE_LINK, "h", "a/b/f" },
	{ CHANGE_OPAQUE, "a", "" },
	{ CHANGE_REMOVE, "a/b", "" },
	{ CHANGE_PUT, "a", "", .mode = S_IFIFO | 0644 },
};

/* An `exact` one is a checkpoint's. */
static void save_transfer(bool exact)
{
	struct transfer transfer = { .socket = -1 };

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		struct record record = { RECORD_CHANGE, changes[i],
					 changes[i].size ? CONTENTS_LENT : CONTENTS_NONE, -1 };

		record.change.identity.known = exact;
		transfer_put(&transfer, &record);
	}
	transfer_put(&transfer, &(struct record){ .type = RECORD_END });
	save("import", transfer.queue.data + sizeof(uint32_t),
	     transfer.queue.length - sizeof(uint32_t));
	transfer_free(&transfer);
}

static void save_checkpoint_layer(void)
{
	autobuf struct buf seed = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		autobuf struct buf record = { 0 };

		change_encode_identity(&record, &changes[i].identity);
		change_encode(&record, &changes[i]);
		buf_put_u32(&seed, (uint32_t)record.length);
		buf_append(&seed, record.data, record.length);
		if (!changes[i].size)
			continue;
		buf_put_u64(&seed, 0);
		buf_put_u64(&seed, 1);
		buf_append(&seed, "x", 1);
		buf_put_u64(&seed, 0);
		buf_put_u64(&seed, 0);
	}
	buf_put_u32(&seed, 0);
	save("checkpoint_file", seed.data, seed.length);
}

static void save_image(void)
{
	const struct change_xattr xattr = { "user.a", "b", 1 };
	autobuf struct buf strings = { 0 };
	autobuf struct buf seed = { 0 };

	buf_append(&strings, "\0a", 3);
	change_add_xattr(&strings, &xattr);

	const struct image_record records[] = {
		{ .mode = S_IFDIR | 0755 },
		{ .name = 1,
		  .mode = S_IFCHR,
		  .xattrs = 3,
		  .xattrs_size = (uint32_t)strings.length - 3 },
	};
	const struct image_header header = { IMAGE_MAGIC, ARRAY_SIZE(records) };
	buf_append(&seed, &header, sizeof(header));
	buf_append(&seed, records, sizeof(records));
	buf_append(&seed, strings.data, strings.length + 1);
	save("image", seed.data, seed.length);
}

static void save_conversations(void)
{
#define ASKED "@GET / HTTP/1.1\r\nHost: a.test\r\n"
	save_text("rewrite",
		  ASKED "A: runsbx-secret-0\r\nAuthorization: Basic OnJ1bnNieC1zZWNyZXQtMA==\r\n"
			"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nB: c\r\n\r\n\xff"
			"HTTP/1.1 100 A\r\n\r\nHTTP/1.1 200 A\r\nTransfer-Encoding: chunked\r\n\r\n"
			"8\r\nzq:xj:kv\r\n0\r\nA: zq:xj:kv\r\n\r\n");
	save_text("rewrite",
		  ASKED "Range: bytes=1-2\r\n\r\n\xffHTTP/1.1 206 A\r\nContent-Length: 8\r\n"
			"Content-Range: bytes 0-7/8\r\n\r\nzq:xj:kv");
	save_text("rewrite",
		  ASKED "\r\n\xffHTTP/1.0 200 A\r\nContent-Encoding: deflate\r\n\r\nx\x9cK\x04");
	save_text("rewrite",
		  ASKED "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n\xff"
			"HTTP/1.1 101 A\r\n\r\n\x01\x03zq:\x80\x05xj:kv\x81\x08zq:xj:kv");
}

static void save_agent_seeds(void)
{
	autobuf struct buf entry = { 0 };
	autobuf struct buf process = { 0 };

	save_text("multipart", "\1a/b; boundary=\"B\"\n--B\r\nContent-Disposition: form-data; "
			       "name=file; filename=\"a%22\\\"\"\r\n\r\n1\r\n--Bb\r\n--B \r\n"
			       "content-disposition:; name=b\r\nA: b\r\n\r\n\r\n--B--");
	buf_put_string(&entry, "/a/b");
	/* The mode, the size, the time, three empty names and another mode. */
	memset(buf_extend(&entry, 31), 0, 31);
	buf_put_string(&entry, "key=value");
	save("wire", entry.data, entry.length);
	buf_put_u32(&process, 1);
	buf_put_string(&process, "tag");
	buf_put_string(&process, "/");
	buf_put_u32(&process, 1);
	buf_put_string(&process, "A=b");
	buf_put_string(&process, "word");
	save("wire", process.data, process.length);
}

/* `layout` has a letter for each field: 4 for a u32, 8 for a u64, and s for a string. */
static void put_part(struct buf *seed, uint32_t kind, const char *layout, ...)
{
	autobuf struct buf fields = { 0 };
	va_list values;

	va_start(values, layout);
	for (; *layout; layout++) {
		if (*layout == 's')
			buf_put_string(&fields, va_arg(values, const char *));
		else if (*layout == '8')
			buf_put_u64(&fields, va_arg(values, unsigned int));
		else
			buf_put_u32(&fields, va_arg(values, unsigned int));
	}
	va_end(values);
	buf_put_u32(seed, kind);
	buf_put_u32(seed, (uint32_t)fields.length);
	buf_append(seed, fields.data, fields.length);
}

static void save_open_files(void)
{
	const unsigned int data = 0x0a636261;
	autobuf struct buf seed = { 0 };

	put_part(&seed, PART_NAMED_INODE, "s4844", "/dir", S_IFDIR, 0, 0, DEMAND_NONE);
	put_part(&seed, PART_NAMED_INODE, "s4844", "/dir/file", S_IFREG, 0, 0, DEMAND_PRIVATE);
	put_part(&seed, PART_NAMED_INODE, "s4844", "/dir/fifo", S_IFIFO, 0, 0, DEMAND_NONE);
	put_part(&seed, PART_UNLINKED_INODE, "ss4448848444s44", "/dir", "gone", S_IFREG | 0644, 0,
		 0, 9, 1, 2, 3, 4, F_SEAL_GROW, 1, "user.a", 4, data);
	put_part(&seed, PART_COPIED_INODE, "4", 2);
	put_part(&seed, PART_CONTENTS, "484", 4, 4096, data);
	put_part(&seed, PART_LISTING, "48s8s", 1, 5, "fifo", 7, "file");
	put_part(&seed, PART_OPEN_FILE, "4484", FILE_INODE, O_RDWR, 1, 4);
	put_part(&seed, PART_OPEN_FILE, "4484", FILE_INODE, O_RDONLY, 0, 5);
	put_part(&seed, PART_OPEN_FILE, "448444", FILE_FOLDER, 0, 7, 1, O_DIRECTORY, 0);
	put_part(&seed, PART_PIPE, "444444", 3, 4096, 1, 1, 4, data);
	put_part(&seed, PART_OPEN_FILE, "448", FILE_PIPE, O_RDONLY, 0);
	save("open_files", seed.data, seed.length);
	buf_truncate(&seed, 0);
	put_part(&seed, PART_OPEN_FILE, "4484", FILE_DEVICE, O_RDWR, 0, 3);
	put_part(&seed, PART_OPEN_FILE, "4484", FILE_OUTSIDE, O_WRONLY, 0, 3);
	put_part(&seed, PART_OPEN_FILE, "44884", FILE_EVENTFD, O_RDWR, 0, 2, 1);
	put_part(&seed, PART_OPEN_FILE, "44844888", FILE_TIMERFD, O_RDWR, 0, 1, 0, 2, 30, 40);
	put_part(&seed, PART_OPEN_FILE, "448", FILE_INOTIFY, O_RDWR, 0);
	put_part(&seed, PART_PTY, "44444444444s84444444", 3, 8, 0620, 0, 5, 0, 0, 0xbf, 2, 0, 0,
		 "control-characters", 24, 8, 4, data, 4, data, 4, data);
	put_part(&seed, PART_OPEN_FILE, "4484", FILE_PTY, O_RDWR, 0, 1);
	save("open_files", seed.data, seed.length);
}

/* Saves what `seed` holds behind the byte that picks its reader, and empties it. */
static void save_state(uint8_t reader, struct buf *seed)
{
	autobuf struct buf whole = { 0 };

	buf_append(&whole, &reader, 1);
	buf_append(&whole, seed->data, seed->length);
	save("checkpoint_state", whole.data, whole.length);
	buf_truncate(seed, 0);
}

static void save_states(void)
{
	const struct region region = { .start = 0x400000, .end = 0x401000 };
	const size_t fixtures_size = 5 * 8 + 4 + sizeof(struct stub_state) + 4;
	struct lineage lineage = { .sentry = 1, .command = 2 };
	autobuf struct buf seed = { 0 };

	lineage_add(&lineage, &(struct relative){ .pid = 2, .session = 2, .group = 2 });
	lineage_add_thread(&lineage, 3);
	lineage_add(&lineage,
		    &(struct relative){ .pid = 6, .parent = 2, .session = 2, .group = 4 });
	lineage_add(&lineage, &(struct relative){ .pid = 7, .session = 5, .group = 5 });
	lineage_encode(&lineage, &seed);
	lineage_free(&lineage);
	save_state(0, &seed);
	region_encode(&region, &seed);
	save_state(1, &seed);
	cpu_put_description(&seed);
	vdso_put(&seed);
	save_state(2, &seed);
	memset(buf_extend(&seed, fixtures_size), 0, fixtures_size);
	save_state(3, &seed);
}

int main(void)
{
	save_greetings();
	save_elf(ET_EXEC, 0x400000);
	save_elf(ET_DYN, 0);
	save_text("shebang", "#! /bin/sh -e \n");
	save_text("walk", "d a\nd a/b\nf a/b/c\ns l ../a/b\nl l/../b/./c\nh l/c d\nu d\n");
	save_text("walk", "d a\nd b\nc a\nm /a /b/a\nl ../../..\nr /b/a\nl ..\ns /x /x\nl /x/\n");
	save_payloads();
	save_frames();
	save_transfer(false);
	save_transfer(true);
	save_checkpoint_layer();
	save_open_files();
	save_states();
	save_image();
	save_conversations();
	save_agent_seeds();
	return 0;
}
