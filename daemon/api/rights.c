#include "api/rights.h"

#include <grp.h>
#include <sys/socket.h>

static gid_t group_named(const char *name)
{
	const struct group *group = getgrnam(name);

	return group ? group->gr_gid : (gid_t)-1;
}

struct right_groups right_groups_look_up(void)
{
	return (struct right_groups){ group_named(READER_GROUP), group_named(ADMIN_GROUP) };
}

static enum right right_of_group(gid_t group, const struct right_groups *groups)
{
	if (group == groups->admins)
		return RIGHT_ADMIN;
	return group == groups->readers ? RIGHT_READ : RIGHT_NONE;
}

static enum right right_of_supplementary_groups(int fd, const struct right_groups *groups)
{
	enum right right = RIGHT_NONE;
	socklen_t size = 0;

	/* The first call fails, and tells the size. The list is fixed at connect(). */
	getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

	AUTO(free) gid_t *list = size ? malloc(size) : NULL;

	if (!list || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, list, &size) < 0)
		return RIGHT_NONE;
	for (size_t i = 0; i < size / sizeof(*list); i++)
		right = MAX_OF(right, right_of_group(list[i], groups));
	return right;
}

struct peer peer_of_socket(int fd, const struct right_groups *groups)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
		return (struct peer){ .uid = (uid_t)-1 };
	if (credentials.uid == 0 || credentials.uid == geteuid())
		return (struct peer){ credentials.pid, credentials.uid, RIGHT_ADMIN };

	enum right primary = right_of_group(credentials.gid, groups);
	enum right supplementary = right_of_supplementary_groups(fd, groups);

	return (struct peer){ credentials.pid, credentials.uid, MAX_OF(primary, supplementary) };
}
