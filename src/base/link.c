#include "src/base/link.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <math.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/file.h"

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK"
enum { HANDSHAKE_MS = 10000 };

struct link_security {
    gnutls_session_t session;
    gnutls_psk_client_credentials_t client;
    gnutls_psk_server_credentials_t server;
    key_finder *find;
    void *context;
};

/* Counts one call's result. False if the transfer cannot go on. */
static bool record_advance(ssize_t moved, size_t *done) {
    if (moved > 0) *done += (size_t)moved;
    errno = moved == GNUTLS_E_TIMEDOUT ? EAGAIN : ECONNRESET;
    return moved > 0 || moved == GNUTLS_E_AGAIN || moved == GNUTLS_E_INTERRUPTED;
}

bool link_write(const struct link *link, const void *bytes, size_t size) {
    if (!link->security) return file_write_all(link->socket, bytes, size);
    for (size_t done = 0; done < size;)
        if (!record_advance(
                gnutls_record_send(link->security->session, (const char *)bytes + done, size - done), &done))
            return false;
    return true;
}

bool link_read(const struct link *link, void *bytes, size_t size) {
    if (!link->security) return file_read_all(link->socket, bytes, size);
    for (size_t done = 0; done < size;)
        if (!record_advance(gnutls_record_recv(link->security->session, (char *)bytes + done, size - done),
                            &done))
            return false;
    return true;
}

bool link_limit_silence(const struct link *link, double seconds) {
    if (link->security)
        return gnutls_record_set_timeout(link->security->session, (unsigned)(1e3 * seconds)), true;
    struct timeval silence = {(time_t)seconds, (suseconds_t)(1e6 * fmod(seconds, 1))};
    return setsockopt(link->socket, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof silence) == 0;
}

void link_break(const struct link *link) {
    shutdown(link->socket, SHUT_RDWR);
}

void link_close(struct link *link) {
    struct link_security *security = link->security;
    if (security && security->session) gnutls_deinit(security->session);
    if (security && security->client) gnutls_psk_free_client_credentials(security->client);
    if (security && security->server) gnutls_psk_free_server_credentials(security->server);
    free(security);
    link->security = NULL;
    file_close(&link->socket);
}

static enum status handshake(struct link *link, unsigned role, void *credentials, struct error *err) {
    gnutls_session_t *session = &link->security->session;
    if (gnutls_init(session, role | GNUTLS_NO_TICKETS)) return *session = NULL, fail_memory(err);
    gnutls_session_set_ptr(*session, link->security);
    gnutls_transport_set_int(*session, link->socket);
    gnutls_handshake_set_timeout(*session, HANDSHAKE_MS);
    setsockopt(link->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = gnutls_priority_set_direct(*session, PRIORITIES, NULL);
    if (result == 0) result = gnutls_credentials_set(*session, GNUTLS_CRD_PSK, credentials);
    for (bool goes_on = result == 0; goes_on; goes_on = result < 0 && !gnutls_error_is_fatal(result))
        result = gnutls_handshake(*session);
    return result == 0
               ? OK
               : fail(err, ERR_UNAUTHORIZED, "the peer does not know the key: %s", gnutls_strerror(result));
}

enum status link_secure_client(struct link *link, const char *name, const char *key, struct error *err) {
    struct link_security *security = link->security = calloc(1, sizeof *security);
    if (!security || gnutls_psk_allocate_client_credentials(&security->client) ||
        gnutls_psk_set_client_credentials(security->client, name,
                                          &(gnutls_datum_t){(unsigned char *)key, (unsigned)strlen(key)},
                                          GNUTLS_PSK_KEY_RAW))
        return fail_memory(err);
    return handshake(link, GNUTLS_CLIENT, security->client, err);
}

static int on_name(gnutls_session_t session, const char *name, gnutls_datum_t *key) {
    const struct link_security *security = gnutls_session_get_ptr(session);
    *key = (gnutls_datum_t){gnutls_malloc(LINK_KEY_LENGTH), LINK_KEY_LENGTH};
    if (key->data && security->find(security->context, name, (char *)key->data)) return 0;
    gnutls_free(key->data);
    *key = (gnutls_datum_t){0};
    return -1;
}

enum status link_secure_server(struct link *link, key_finder *find, void *context, const char **name,
                               struct error *err) {
    struct link_security *security = link->security = malloc(sizeof *security);
    if (!security) return fail_memory(err);
    *security = (struct link_security){.find = find, .context = context};
    if (gnutls_psk_allocate_server_credentials(&security->server)) return fail_memory(err);
    gnutls_psk_set_server_credentials_function(security->server, on_name);
    TRY(handshake(link, GNUTLS_SERVER, security->server, err));
    *name = gnutls_psk_server_get_username(security->session);
    return *name ? OK : fail(err, ERR_UNAUTHORIZED, "the peer named no key");
}

void addresses_free(struct addrinfo **addresses) {
    if (*addresses) freeaddrinfo(*addresses);
}

enum status address_resolve(const char *field, const char *address, struct addrinfo **found,
                            struct error *err) {
    const char *port = strrchr(address, ':');
    if (!port || !*++port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX)
        return fail_field(err, field, "must be HOST:PORT, such as 127.0.0.1:8470, not \"%s\"", address);
    int bracketed = address[0] == '[';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(port - 1 - address) - 2 * bracketed, address + bracketed);
    struct addrinfo wanted = {.ai_family = bracketed ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(host, port, &wanted, found);
    if (failure) return fail_field(err, field, "cannot resolve \"%s\": %s", host, gai_strerror(failure));
    return OK;
}

int address_listen(const struct addrinfo *address) {
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, address->ai_addr, address->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0)
        file_close(&listener);
    return listener;
}
