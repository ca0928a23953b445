/* Files that enter and leave the sandbox at runsbx's request. */
#pragma once

#include "sentry/requests.h"

struct cred;

/* CONTROL_EXPORT and CONTROL_IMPORT. */
void files_serve_export(struct request *request);
void files_serve_import(struct request *request);

/* CONTROL_APPLIED. */
void files_serve_applied(struct request *request);

/* Takes over the socket of CONTROL_LAYER. */
void files_expect_layer(int socket);

/*
 * Once the mounts are built: waits for all of that layer, if any. Ends the sandbox on failure.
 * `confined_to` is as for import_confine().
 */
void files_import_layer(const struct cred *confined_to);

/* Begins to send the changes of a sandbox whose guests are frozen: see fs/export.h. */
struct export *files_export_for_checkpoint(int socket, bool for_fork);
