#include "api/exchange.h"

#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "src/base/link.h"

/* Tokens must not cross a network in the clear. */
static enum status exposure_check(const struct settings *settings, const struct sockaddr *address,
                                  const char *name, struct error *err) {
    if (address_is_loopback(address) || settings->tls_certificate || settings->behind_proxy) return OK;
    return fail_field(err, "listen",
                      "%s is not a loopback address, so it needs TLS: set tls_certificate and tls_key, or "
                      "behind_proxy if a proxy provides it",
                      name);
}

static enum status socket_make(struct server *server, struct error *err) {
    const char *address = server->settings->listen;
    SCOPED(addresses_free) struct addrinfo *found = NULL;
    TRY(address_resolve("listen", address, &found, err));
    TRY(exposure_check(server->settings, found->ai_addr, address, err));
    server->socket = address_listen(found);
    return server->socket < 0 ? fail_errno(err, "cannot listen on %s", address) : OK;
}

static enum status socket_take(struct server *server, int passed, struct error *err) {
    if (passed != 1 || sd_is_socket_inet(SD_LISTEN_FDS_START, AF_UNSPEC, SOCK_STREAM, true, 0) <= 0)
        return fail(err, ERR_INVALID,
                    "systemd must pass one listening TCP socket; give the socket unit one ListenStream");
    server->socket = SD_LISTEN_FDS_START;
    return fcntl(server->socket, F_SETFL, O_NONBLOCK) == 0 ? OK
                                                           : fail_errno(err, "cannot use systemd's socket");
}

enum status server_bind(struct server *server, struct error *err) {
    int passed = sd_listen_fds(true);
    TRY(passed ? socket_take(server, passed, err) : socket_make(server, err));
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    if (getsockname(server->socket, (struct sockaddr *)&address, &length) != 0)
        return fail_errno(err, "cannot listen");
    char host[INET6_ADDRSTRLEN] = "", port[8] = "";
    getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(server->url, sizeof server->url, address.ss_family == AF_INET6 ? "%s://[%s]:%s" : "%s://%s:%s",
             server->settings->tls_certificate ? "https" : "http", host, port);
    return exposure_check(server->settings, (struct sockaddr *)&address, server->url, err);
}
