#include "sentry/binary.h"

#include "platform/x86_64/arch.h"

#include <elf.h>
#include <sys/mman.h>

#define MAX_PROGRAM_HEADERS (65536 / sizeof(Elf64_Phdr))
#define MAX_ALIGNMENT (1ULL << 30)
#define BLANKS " \t"

int shebang_parse(const char head[BINARY_HEAD_SIZE], struct shebang *out)
{
	char line[BINARY_HEAD_SIZE];
	const char *newline = memchr(head, '\n', BINARY_HEAD_SIZE);
	size_t length = newline ? (size_t)(newline - head) : BINARY_HEAD_SIZE - 1;

	if (head[0] != '#' || head[1] != '!')
		return -ENOEXEC;
	memcpy(line, head, length);
	line[length] = '\0';

	const char *name = line + 2 + strspn(line + 2, BLANKS);
	size_t name_length = strcspn(name, BLANKS);
	/* An argument may be cut short, but never the interpreter's name. */
	if (name_length == 0 ||
	    (!newline && name + name_length == line + length && !strchr(BLANKS, head[length])))
		return -ENOEXEC;
	while (line[length - 1] == ' ' || line[length - 1] == '\t')
		line[--length] = '\0';

	const char *argument = name + name_length + strspn(name + name_length, BLANKS);
	format_into(out->interpreter, sizeof(out->interpreter), "%.*s", (int)name_length, name);
	format_into(out->argument, sizeof(out->argument), "%s", argument);
	out->has_argument = argument[0] != '\0';
	return 0;
}

static int read_exactly(int fd, void *out, size_t size, uint64_t offset)
{
	if (offset > INT64_MAX || pread(fd, out, size, (off_t)offset) != (ssize_t)size)
		return -ENOEXEC;
	return 0;
}

static int check_header(const Elf64_Ehdr *header)
{
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != GUEST_ELF_MACHINE)
		return -ENOEXEC;
	if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
		return -ENOEXEC;
	if (header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phnum == 0 ||
	    header->e_phnum > MAX_PROGRAM_HEADERS)
		return -ENOEXEC;
	return 0;
}

static int add_segment(struct stub_image *image, const Elf64_Phdr *load, uint64_t headers_offset)
{
	uint64_t start = ALIGN_DOWN(load->p_vaddr, GUEST_PAGE_SIZE);

	if (load->p_memsz == 0)
		return 0;
	if (image->segment_count == STUB_MAX_SEGMENTS || load->p_filesz > load->p_memsz ||
	    load->p_vaddr >= GUEST_ADDRESS_END ||
	    load->p_memsz > GUEST_ADDRESS_END - load->p_vaddr || load->p_offset > GUEST_ADDRESS_END)
		return -ENOEXEC;
	if (load->p_filesz && (load->p_vaddr - load->p_offset) % GUEST_PAGE_SIZE != 0)
		return -ENOEXEC;
	if (image->segment_count == 0)
		image->start = start;
	/* The format has segments in rising order, and the stub's first mapping counts on it. */
	if (start < image->start || (!image->relocatable && start < STUB_END))
		return -ENOEXEC;

	image->end = MAX(image->end, ALIGN_UP(load->p_vaddr + load->p_memsz, GUEST_PAGE_SIZE));
	if (load->p_align <= MAX_ALIGNMENT && (load->p_align & (load->p_align - 1)) == 0)
		image->alignment = MAX(image->alignment, load->p_align);
	if (headers_offset >= load->p_offset && headers_offset - load->p_offset < load->p_filesz)
		image->headers = load->p_vaddr + (headers_offset - load->p_offset);
	image->segments[image->segment_count++] = (struct stub_segment){
		.address = load->p_vaddr,
		.offset = load->p_offset,
		.file_size = load->p_filesz,
		.memory_size = load->p_memsz,
		.protection = (load->p_flags & PF_R ? PROT_READ : 0) |
			      (load->p_flags & PF_W ? PROT_WRITE : 0) |
			      (load->p_flags & PF_X ? PROT_EXEC : 0),
	};
	return 0;
}

static int read_interpreter(int fd, const Elf64_Phdr *header, char out[PATH_MAX])
{
	if (header->p_filesz < 2 || header->p_filesz > PATH_MAX ||
	    read_exactly(fd, out, header->p_filesz, header->p_offset) < 0 ||
	    out[header->p_filesz - 1] != '\0' || out[0] == '\0')
		return -ENOEXEC;
	return 0;
}

int elf_parse(int fd, struct stub_image *image, struct elf_extras *extras)
{
	Elf64_Ehdr header;

	if (read_exactly(fd, &header, sizeof(header), 0) < 0 || check_header(&header) < 0)
		return -ENOEXEC;
	autofree Elf64_Phdr *table = xcalloc(header.e_phnum, sizeof(*table));
	int err = read_exactly(fd, table, header.e_phnum * sizeof(*table), header.e_phoff);

	*image = (struct stub_image){
		.fd = -1,
		.relocatable = header.e_type == ET_DYN,
		.alignment = GUEST_PAGE_SIZE,
		.entry = header.e_entry,
		.header_count = header.e_phnum,
	};
	extras->interpreter[0] = '\0';
	extras->executable_stack = false;
	for (size_t i = 0; err == 0 && i < header.e_phnum; i++) {
		if (table[i].p_type == PT_LOAD)
			err = add_segment(image, &table[i], header.e_phoff);
		else if (table[i].p_type == PT_INTERP && !extras->interpreter[0])
			err = read_interpreter(fd, &table[i], extras->interpreter);
		else if (table[i].p_type == PT_GNU_STACK)
			extras->executable_stack = table[i].p_flags & PF_X;
	}
	return err == 0 && image->segment_count == 0 ? -ENOEXEC : err;
}
