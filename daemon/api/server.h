/* HTTP/1.1 on the Unix socket: finds each request's route, and checks the caller's rights. */
#pragma once

#include "service/service.h"

struct server;

int server_open(struct service *service, struct server **ret, struct error *error);
void server_free(struct server *server);

/* Whether some reply has yet to be written in full. */
bool server_is_sending(struct server *server);

/* A look-up can block, so it is done at the start and at a reload, not for each request. */
void server_look_up_groups(struct server *server);
