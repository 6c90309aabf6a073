/* Breaks idle connections. */
#pragma once

#include "injector/net/station.h"

/* Sends a reset to both ends of each open TCP connection that the station's rule strikes, so that
 * each sees ECONNRESET. It may come from another thread, as station_shape may. */
bool station_sever(Station *station, GError **error);
