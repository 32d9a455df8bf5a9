/* A stream socket, plain or under TLS. One thread at a time may write, and one read. */
#pragma once

#include <netdb.h>
#include <stdbool.h>

#include "src/base/error.h"

struct link {
    int socket;
    struct link_security *security;
};

/* These leave the cause in errno: EAGAIN once the peer has been silent for too long. */
bool link_write(const struct link *link, const void *bytes, size_t size);
bool link_read(const struct link *link, void *bytes, size_t size);
bool link_limit_silence(const struct link *link, double seconds);

/* Ends what other threads are doing on it. */
void link_break(const struct link *link);
void link_close(struct link *link);

/* Both ends prove that they know a key, which the client names. The key is text. */
enum { LINK_KEY_LENGTH = 64 };
MUST_USE enum status link_secure_client(struct link *link, const char *name, const char *key,
                                        struct error *err);
typedef bool key_finder(void *context, const char *name, char key[LINK_KEY_LENGTH]);
/* Gives the name, which lasts as long as the link. */
MUST_USE enum status link_secure_server(struct link *link, key_finder *find, void *context, const char **name,
                                        struct error *err);

/* From HOST:PORT, which the setting `field` gave. */
MUST_USE enum status address_resolve(const char *field, const char *address, struct addrinfo **found,
                                     struct error *err);
void addresses_free(struct addrinfo **addresses);
/* A socket that does not block, or -1 with errno. */
int address_listen(const struct addrinfo *address);
