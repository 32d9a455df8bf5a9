#include "api/exchange.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void addresses_free(struct addrinfo **addresses) {
    if (*addresses) freeaddrinfo(*addresses);
}

static enum status address_resolve(const char *address, struct addrinfo **found, struct error *err) {
    const char *port = strrchr(address, ':');
    if (!port || !*++port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX)
        return fail_field(err, "listen", "must be HOST:PORT, such as 127.0.0.1:8470, not \"%s\"", address);
    int bracketed = address[0] == '[';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(port - 1 - address) - 2 * bracketed, address + bracketed);
    struct addrinfo wanted = {.ai_family = bracketed ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(host, port, &wanted, found);
    if (failure) return fail_field(err, "listen", "cannot resolve \"%s\": %s", host, gai_strerror(failure));
    if (address_is_loopback((*found)->ai_addr)) return OK;
    return fail_field(
        err, "listen",
        "%s is not a loopback address, and only the daemon's own user on this machine is let in. "
        "From another machine, use an SSH tunnel",
        host);
}

enum status server_bind(struct server *server, const char *address, struct error *err) {
    SCOPED(addresses_free) struct addrinfo *found = NULL;
    TRY(address_resolve(address, &found, err));
    server->socket = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (server->socket < 0 ||
        setsockopt(server->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(server->socket, found->ai_addr, found->ai_addrlen) != 0 ||
        listen(server->socket, SOMAXCONN) != 0 ||
        getsockname(server->socket, found->ai_addr, &found->ai_addrlen) != 0)
        return fail_errno(err, "cannot listen on %s", address);
    char host[INET6_ADDRSTRLEN] = "", port[8] = "";
    getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(server->url, sizeof server->url,
             found->ai_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    return OK;
}
