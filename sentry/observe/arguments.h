/* The kinds of argument that the trace knows, for decode.c and what prints from memory for it. */
#pragma once

#include "platform/memory.h"
#include "sentry/observe/constants.h"

/* The numbers from 1 up to SET_LIMIT are those of enum constant_set. */
enum argument {
	ARG_END,
	ARG_UNUSED = SET_LIMIT,
	ARG_INT,
	ARG_UNSIGNED,
	ARG_LONG,
	ARG_SIZE,
	ARG_BITS, /* 32 of them */
	ARG_HEX,
	ARG_MODE,
	ARG_FOLDER,
	ARG_SIGNAL,
	/* These depend on an earlier argument. */
	ARG_CREATE_MODE,
	ARG_FCNTL_VALUE,
	ARG_PROTOCOL,
	ARG_OPTION,

	/* From here on they point to memory. Where there is a size, it is the next argument. */
	ARG_POINTER,
	ARG_PATH,
	ARG_WORDS,
	ARG_VARIABLES,
	ARG_DATA,
	ARG_VECTOR,
	ARG_MESSAGE,
	ARG_ADDRESS,
	ARG_OPTION_VALUE,
	ARG_OPEN_HOW,
	ARG_POLLS,
	ARG_TIME,
	ARG_LIMIT,
	ARG_SIGNALS,
	ARG_ACTION,

	/* From here on the call fills them in. */
	ARG_PATH_OUT,
	ARG_DATA_OUT,
	ARG_VECTOR_OUT,
	ARG_MESSAGE_OUT,
	ARG_ADDRESS_OUT,
	ARG_INT_OUT,
	ARG_PAIR_OUT,
	ARG_STAT_OUT,
	ARG_STATX_OUT,
	ARG_STATUS_OUT,
	ARG_TIME_OUT,
	ARG_LIMIT_OUT,
	ARG_SIGNALS_OUT,
	ARG_ACTION_OUT,
};

struct pointee {
	pid_t tid;
	guest_addr address;
	uint64_t next_argument;
	uint64_t result; /* UINT64_MAX before the call */
};

/* Adds what is there, or else the address. */
void put_pointee(struct buf *out, enum argument kind, struct pointee at);
void put_address(struct buf *out, guest_addr address);
