/* Who may come in: the bearer of a token, and the daemon's own user over loopback. Nobody does on behalf of
 * another site's page. */
#include "api/exchange.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/file.h"

/* Not the user's name, so that a data directory stays whole when another account takes it over. */
#define LOCAL_OWNER "local"
#define TOKEN_TRUSTED_SECONDS 0.5

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool address_is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return address->sa_family == AF_INET6 &&
           IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static void endpoint_fill(const union address *address, __be16 *port, __be32 host[4]) {
    bool v4 = address->any.sa_family == AF_INET;
    *port = v4 ? address->v4.sin_port : address->v6.sin6_port;
    if (v4)
        host[0] = address->v4.sin_addr.s_addr;
    else
        memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
}

/* Asks the kernel who owns the other end of a loopback connection. */
static bool peer_is_own_user(int connection) {
    union address ours = {.v6 = {0}}, theirs = {.v6 = {0}};
    if (getsockname(connection, &ours.any, &(socklen_t){sizeof ours}) != 0 ||
        getpeername(connection, &theirs.any, &(socklen_t){sizeof theirs}) != 0 ||
        !address_is_loopback(&theirs.any))
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 socket;
    } question = {
        {.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (__u8)theirs.any.sa_family,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_states = ~0U,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    struct inet_diag_sockid *id = &question.socket.id;
    endpoint_fill(&theirs, &id->idiag_sport, id->idiag_src);
    endpoint_fill(&ours, &id->idiag_dport, id->idiag_dst);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg socket;
    } answer;
    SCOPED(file_close) int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || send(kernel, &question, sizeof question, 0) < 0 ||
        recv(kernel, &answer, sizeof answer, 0) != sizeof answer)
        return false;
    /* A socket that its process has closed has no inode and is reported as root's; and a look-up that misses
     * may find a listener. */
    return answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && answer.socket.idiag_inode != 0 &&
           answer.socket.id.idiag_dport == id->idiag_dport && answer.socket.idiag_uid == geteuid();
}

/* Any other name could be a web page's own, pointed at loopback. */
static bool host_is_loopback(const char *host) {
    if (!host) return false;
    int bracketed = host[0] == '[';
    char name[INET6_ADDRSTRLEN];
    size_t length = strcspn(host + bracketed, bracketed ? "]" : ":");
    if (length >= sizeof name) return false;
    snprintf(name, sizeof name, "%.*s", (int)length, host + bracketed);
    union address address = {.v6.sin6_family = bracketed ? AF_INET6 : AF_INET};
    void *number = bracketed ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr;
    return strcasecmp(name, "localhost") == 0 ||
           (inet_pton(address.any.sa_family, name, number) == 1 && address_is_loopback(&address.any));
}

static enum MHD_Result forwarding_find(void *found, enum MHD_ValueKind kind, const char *name,
                                       const char *value) {
    (void)kind, (void)value;
    static const char *const prefixes[] = {"Forwarded",        "X-Forwarded",    "X-Real-IP", "X-Client-IP",
                                           "CF-Connecting-IP", "True-Client-IP", "Via"};
    for (int k = 0; k < COUNT_OF(prefixes); k++)
        if (strncasecmp(name, prefixes[k], strlen(prefixes[k])) == 0) *(const char **)found = name;
    return MHD_YES;
}

static enum status turn_away(struct exchange *x, const char *reason) {
    return fail(&x->err, ERR_UNAUTHORIZED,
                "%s. Send \"Authorization: Bearer TOKEN\"; the server's administrator makes a token with "
                "\"gpusolved token add USER\"",
                reason);
}

static bool origin_is(const char *origin, const char *host) {
    const char *name = strstr(origin, "://");
    return host && name && strcasecmp(name + strlen("://"), host) == 0;
}

static enum status token_check(struct exchange *x, const char *authorization, struct identity *identity) {
    if (strncasecmp(authorization, "Bearer ", strlen("Bearer ")) != 0)
        return turn_away(x, "the Authorization header holds no bearer token");
    const char *token = authorization + strlen("Bearer ");
    TRY(tokens_identify(x->server->tokens, token + strspn(token, " "), identity, &x->err));
    if (!identity->user[0]) return turn_away(x, "the token is unknown, or has been revoked");
    x->token_checked_at = clock_now();
    return OK;
}

static enum status own_user_check(struct exchange *x, const char *host) {
    const char *forwarding = NULL;
    MHD_get_connection_values(x->connection, MHD_HEADER_KIND, forwarding_find, &forwarding);
    if (forwarding || x->server->settings->behind_proxy)
        return turn_away(x, "a request that may have come through a proxy needs a token");
    if (!host_is_loopback(host))
        return turn_away(x, "a request to a name other than loopback's needs a token");
    if (!x->client->is_own_user) x->client->is_own_user = peer_is_own_user(x->client->socket);
    if (!x->client->is_own_user) return turn_away(x, "only the user that gpusolved runs as needs no token");
    x->identity = (struct identity){LOCAL_OWNER};
    return OK;
}

enum status access_check(struct exchange *x) {
    const char *host = exchange_header(x, MHD_HTTP_HEADER_HOST),
               *origin = exchange_header(x, MHD_HTTP_HEADER_ORIGIN),
               *authorization = exchange_header(x, MHD_HTTP_HEADER_AUTHORIZATION);
    if (origin && !origin_is(origin, host) &&
        !(x->server->settings->behind_proxy && origin_is(origin, exchange_header(x, "X-Forwarded-Host"))))
        return fail(&x->err, ERR_FORBIDDEN, "requests from pages of another origin are refused");
    TRY(authorization ? token_check(x, authorization, &x->identity) : own_user_check(x, host));
    x->owner = x->identity.user;
    x->scope = x->identity.is_admin ? x->query.owner : x->owner;
    if (x->query.owner && strcmp(x->query.owner, x->scope) != 0)
        return fail(&x->err, ERR_FORBIDDEN, "only an admin token sees what other users have");
    return client_serve(&x->server->connections, x->client, x->owner, &x->err);
}

enum status access_renew(struct exchange *x) {
    if (x->token_checked_at == 0 || clock_now() - x->token_checked_at < TOKEN_TRUSTED_SECONDS) return OK;
    return token_check(x, exchange_header(x, MHD_HTTP_HEADER_AUTHORIZATION), &(struct identity){0});
}
