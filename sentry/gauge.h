/* What the sandbox uses at present, for whoever asks. */
#pragma once

#include "sentry/requests.h"

void gauge_serve(struct request *request);
void gauge_serve_activity(struct request *request);
