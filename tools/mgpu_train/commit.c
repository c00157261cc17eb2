#include "tools/mgpu_train/commit.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* git itself, because HEAD may be in a linked work tree, in packed refs or in a reftable. */
static bool start_git(int output, pid_t *child) {
    char *const arguments[] = {"git", "rev-parse", "--verify", "--quiet", "HEAD", NULL};
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return false;
    const bool started =
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawnp(child, "git", &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return started;
}

bool commit_find(commit_id *id) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pid_t child;
    const bool started = start_git(ends[1], &child);
    close(ends[1]);
    /* git prints nothing when it fails, and else one short line, which arrives whole. */
    const ssize_t length = read(ends[0], id->text, sizeof id->text - 1);
    close(ends[0]);
    if (started)
        waitpid(child, NULL, 0);
    id->text[length > 0 ? length : 0] = '\0';
    id->text[strspn(id->text, "0123456789abcdef")] = '\0';
    return strlen(id->text) >= 40;
}
