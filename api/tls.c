#include "api/tls.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { CHAIN_MAX = 16 };

/* Older ones are kept, since a handshake may still be using them. */
struct certificate {
    gnutls_pcert_st chain[CHAIN_MAX];
    unsigned length;
    gnutls_privkey_t key;
    struct certificate *older;
};

static _Atomic(struct certificate *) newest;

static void certificate_free(struct certificate *certificate) {
    for (unsigned k = 0; k < certificate->length; k++) gnutls_pcert_deinit(&certificate->chain[k]);
    gnutls_privkey_deinit(certificate->key);
    free(certificate);
}

/* Through credentials, which check that the key is the certificate's. Returns GnuTLS's code. */
static int certificate_import(struct certificate *certificate, const char *chain_path, const char *key_path) {
    gnutls_certificate_credentials_t checked;
    gnutls_x509_privkey_t key;
    int code = gnutls_certificate_allocate_credentials(&checked);
    if (code < 0) return code;
    code = gnutls_certificate_set_x509_key_file(checked, chain_path, key_path, GNUTLS_X509_FMT_PEM);
    if (code >= 0) code = gnutls_privkey_init(&certificate->key);
    if (code >= 0) code = gnutls_certificate_get_x509_key(checked, 0, &key);
    if (code >= 0)
        code = gnutls_privkey_import_x509(certificate->key, key, GNUTLS_PRIVKEY_IMPORT_AUTO_RELEASE);
    gnutls_certificate_free_credentials(checked);
    unsigned length = CHAIN_MAX;
    if (code >= 0)
        code = gnutls_pcert_list_import_x509_file(certificate->chain, &length, chain_path,
                                                  GNUTLS_X509_FMT_PEM, NULL, NULL, 0);
    if (code >= 0) certificate->length = length;
    return code;
}

enum status certificate_load(const char *chain_path, const char *key_path, struct error *err) {
    const char *unreadable = access(chain_path, R_OK) != 0 ? chain_path
                             : access(key_path, R_OK) != 0 ? key_path
                                                           : NULL;
    if (unreadable) return fail_errno(err, "cannot read %s", unreadable);
    struct certificate *certificate = calloc(1, sizeof *certificate);
    if (!certificate) return fail_memory(err);
    int code = certificate_import(certificate, chain_path, key_path);
    if (code < 0) {
        certificate_free(certificate);
        return fail(err, ERR_INVALID, "cannot use the certificate %s with the key %s: %s", chain_path,
                    key_path, gnutls_strerror(code));
    }
    certificate->older = newest;
    newest = certificate;
    return OK;
}

int certificate_present(gnutls_session_t session, const struct gnutls_cert_retr_st *wanted,
                        gnutls_pcert_st **chain, unsigned *length, gnutls_ocsp_data_st **proofs,
                        unsigned *proof_count, gnutls_privkey_t *key, unsigned *flags) {
    (void)session, (void)wanted;
    struct certificate *certificate = newest;
    *chain = certificate->chain, *length = certificate->length, *key = certificate->key;
    *proofs = NULL, *proof_count = *flags = 0;
    return 0;
}

void certificates_release(void) {
    for (struct certificate *certificate; (certificate = newest); certificate_free(certificate))
        newest = certificate->older;
}
