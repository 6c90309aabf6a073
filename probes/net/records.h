/* The records of a DNS reply, as text. */
#pragma once

#include <arpa/nameser.h>
#include <glib.h>

/* Each answer of that type as valid UTF-8: "192.0.2.1", "10 mail.example". NULL if the message is
 * malformed. */
GPtrArray *records_read(const unsigned char *bytes, size_t length, ns_type type);
