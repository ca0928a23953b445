/* A guest that makes random syscalls. It is only safe inside test/stress/jail.c. */
#pragma once

#include "platform/util.h"

struct choices {
	const long *values;
	size_t count;
};

#define CHOICES(...)                                                         \
	{                                                                    \
		(const long[]){ __VA_ARGS__ },                               \
			sizeof((const long[]){ __VA_ARGS__ }) / sizeof(long) \
	}

/* One plausible way to make a call. */
struct shape {
	int nr;
	/* A letter an argument, as argument() reads them. */
	const char *arguments;
	/* What the letters c and C choose from. */
	struct choices first, second;
};

/* shapes.c */
const struct shape *random_shape(void);

/* scenes.c */
void set_scene(void);

/* arguments.c */
void seed_thread(uint64_t seed);
uint64_t below(uint64_t limit);
#define PICK(array) ((array)[below(ARRAY_SIZE(array))])

/* Maps the process's buffers. `outsider` is a process beyond the sandbox, for calls to aim at. */
void arguments_init(pid_t outsider);
/* Adds a process or thread that calls may aim at. */
void note_relative(pid_t pid);
void note_ipc_ids(int segment, int set, int queue);
long argument(const struct shape *shape, char letter);
