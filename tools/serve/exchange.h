/* The connection's side of a request (request.h): the callbacks that libmicrohttpd is given. */
#pragma once

#include <microhttpd.h>

/* The stack of every thread. The deepest JSON that jansson takes needs less than half. */
#define THREAD_STACK_BYTES (2u << 20)

void exchange_note_connection(void *unused, struct MHD_Connection *peer, void **context,
			      enum MHD_ConnectionNotificationCode event);

/* Decodes the path and each part of the query. The library would not tell of a NUL in the path. */
size_t exchange_unescape(void *unused, struct MHD_Connection *peer, char *text);

enum MHD_Result exchange_step(void *unused, struct MHD_Connection *peer, const char *path,
			      const char *method, const char *version, const char *data,
			      size_t *size, void **context);

/* How many requests that are not for the inside of a sandbox have not had all of their reply. */
size_t exchange_control_requests(void);

void exchange_end(void *unused, struct MHD_Connection *peer, void **context,
		  enum MHD_RequestTerminationCode outcome);
