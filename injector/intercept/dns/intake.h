/* DNS over UDP. The classifier takes each query off its path. The interceptor asks the server in
 * its place, or does not, and sends the response as if the server had. */
#pragma once

#include "injector/intercept/origin.h"

Intake *intake_new(Interceptor *interceptor, GError **error);
void intake_free(Intake *intake);

/* Takes in the queries that wait, which otherwise happens by itself. */
void intake_read(Intake *intake);
