/*
 * http-get SOCKET ROUTE [METHOD]: prints the body of the reply. curl takes a third of a second to
 * start under emulation, which is too slow for a test that polls.
 */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	char text[4096];

	if (argc < 3 || fd < 0)
		return 2;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
		perror(argv[1]);
		return 1;
	}
	dprintf(fd, "%s %s HTTP/1.0\r\n\r\n", argc > 3 ? argv[3] : "GET", argv[2]);

	FILE *reply = fdopen(fd, "r");

	if (!reply)
		return 1;

	int failed = !fgets(text, sizeof(text), reply) || !strstr(text, " 20");

	while (fgets(text, sizeof(text), reply) && strcmp(text, "\r\n") != 0)
		;
	for (size_t size; (size = fread(text, 1, sizeof(text), reply));)
		fwrite(text, 1, size, stdout);
	fclose(reply);
	return failed;
}
