#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h" /* The build writes this file. It defines COMMAND, which starts Python by its full path. */

enum { PATIENCE_SECONDS = 5, HEAD_BYTES = 5 };

extern char **environ;

/* The host may have collected a process that has ended, and its number may then be another's. */
static bool is_running(Child *child) {
    if (child->pid && waitpid(child->pid, NULL, WNOHANG) != 0) {
        close(child->socket);
        child->pid = 0;
    }
    return child->pid != 0;
}

/* The process gets a group of its own, so that a terminal's Ctrl-C reaches only the host. */
static bool spawn(pid_t *pid, int socket) {
    char *arguments[] = {COMMAND, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t settings;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&settings);
    posix_spawnattr_setsigmask(&settings, &none);
    posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    bool has_started = posix_spawn(pid, arguments[0], &files, &settings, arguments, environ) == 0;
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&files);
    return has_started;
}

bool child_start(Child *child) {
    struct timeval patience = {PATIENCE_SECONDS, 0};
    int ends[2];
    if (is_running(child)) return true;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    bool has_started = spawn(&child->pid, ends[1]);
    close(ends[1]);
    child->socket = ends[0];
    if (!has_started) {
        close(ends[0]);
        child->pid = 0;
    }
    return has_started;
}

void child_stop(Child *child) {
    if (!is_running(child)) return;
    kill(child->pid, SIGKILL);
    while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR) continue;
    close(child->socket);
    child->pid = 0;
}

static bool send_all(int socket, const char *bytes, size_t length) {
    while (length > 0) {
        ssize_t sent = send(socket, bytes, length, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR) continue;
        if (sent <= 0) return false;
        bytes += sent;
        length -= (size_t)sent;
    }
    return true;
}

static bool receive_all(int socket, char *bytes, size_t length) {
    while (length > 0) {
        ssize_t received = recv(socket, bytes, length, 0);
        if (received < 0 && errno == EINTR) continue;
        if (received <= 0) return false;
        bytes += received;
        length -= (size_t)received;
    }
    return true;
}

bool child_send(Child *child, char kind, const char *text, size_t length) {
    char head[HEAD_BYTES] = {kind};
    uint32_t size = (uint32_t)length;
    memcpy(head + 1, &size, sizeof size);
    return size == length && send_all(child->socket, head, sizeof head) &&
           send_all(child->socket, text, length);
}

bool child_is_ready(Child *child, int milliseconds) {
    struct pollfd wanted = {.fd = child->socket, .events = POLLIN};
    return poll(&wanted, 1, milliseconds) > 0;
}

char *child_receive(Child *child, char *kind) {
    char head[HEAD_BYTES];
    uint32_t size;
    if (!receive_all(child->socket, head, sizeof head)) return NULL;
    if (head[0] != STATEMENT && head[0] != ANSWER) return NULL;
    memcpy(&size, head + 1, sizeof size);
    char *text = calloc((size_t)size + 1, 1);
    if (text && !receive_all(child->socket, text, size)) {
        free(text);
        return NULL;
    }
    *kind = head[0];
    return text;
}
