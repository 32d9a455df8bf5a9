/* The certificate that the server presents. It belongs to the process, since GnuTLS's callback has no
 * context. */
#pragma once

#include <gnutls/abstract.h>

#include "src/base/error.h"

/* Both are PEM files. After a failure, the one that was loaded before stays. */
MUST_USE enum status certificate_load(const char *chain_path, const char *key_path, struct error *err);
gnutls_certificate_retrieve_function3 certificate_present;
/* Once no connection is left. */
void certificates_release(void);
