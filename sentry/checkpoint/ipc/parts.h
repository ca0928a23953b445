/* The parts that hold System V objects. docs/checkpoint-format.md has their fields. */
#pragma once

#include "sentry/checkpoint/areas.h"

/* An object comes before the parts that name it. */
enum ipc_part {
	PART_IPC_SEQUENCES = PART_IPC,
	PART_SEGMENT,
	PART_SEGMENT_DATA,
	PART_ATTACHMENTS,
	PART_SEMAPHORES,
	PART_UNDO_LIST,
	PART_UNDO,
	PART_QUEUE,
	PART_MESSAGE,
};
