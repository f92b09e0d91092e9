#include "api/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "base/file.h"

static int new_socket(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	return fd < 0 ? negative_errno() : fd;
}

/* Removes only a socket that nothing listens on. */
static int clear_stale(const struct sockaddr_un *address, struct error *error)
{
	struct stat status;

	if (lstat(address->sun_path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return FAIL(error, -EEXIST, "it exists and is not a socket");

	SCOPED(fd_close) int probe = TRY(new_socket());

	if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
	    errno == EAGAIN)
		return FAIL(error, -EADDRINUSE, "another daemon is listening on it");
	return errno == ECONNREFUSED && unlink(address->sun_path) == 0 ? 0 : negative_errno();
}

static int listen_on(const char *path, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct path parent = path_format("%s", path);

	if (strlen(path) >= sizeof(address.sun_path))
		return FAIL(error, -ENAMETOOLONG, "a socket's path may have at most %zu bytes",
			    sizeof(address.sun_path) - 1);
	TEXT_COPY(address.sun_path, path);
	mkdir(dirname(parent.text), 0755);
	TRY(clear_stale(&address, error));

	SCOPED(fd_close) int fd = TRY(new_socket());

	/* Anyone may connect: rights come from who they are, and a refusal then says why. */
	if (bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    chmod(path, 0666) < 0 || listen(fd, SOMAXCONN) < 0)
		return negative_errno();
	return fd_move(&fd);
}

int listener_open(const char *path, bool *owned, struct error *error)
{
	int fd = SD_LISTEN_FDS_START;

	*owned = false;
	if (sd_listen_fds(1) > 0) {
		if (sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0)
			return FAIL(error, -ENOTSOCK,
				    "systemd passed something other than a listening Unix stream "
				    "socket");
		return fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : fd;
	}
	fd = listen_on(path, error);
	*owned = fd >= 0;
	if (fd < 0) {
		error_prefix(error, fd, "cannot listen on %s", path);
		error_hint(error, "choose another with --socket");
	}
	return fd;
}
