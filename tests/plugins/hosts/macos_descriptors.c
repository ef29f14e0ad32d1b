/* Preloaded on Linux, this gives a program the rules that macOS has for descriptors. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MACOS_F_GETPATH = 50, MACOS_PATH_MAX = 1024 };

/* Opening /dev/fd/N copies N, with its offset, and cannot add a right to it. */
int open64(const char *path, int flags, ...) {
    int number, mode;
    va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, int);
    va_end(rest);
    if (sscanf(path, "/dev/fd/%d", &number) != 1)
        return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    long held = syscall(SYS_fcntl, number, F_GETFL);
    if (held >= 0 && (held & O_ACCMODE) != O_RDWR && (held & O_ACCMODE) != (flags & O_ACCMODE)) {
        errno = EACCES;
        return -1;
    }
    return dup(number);
}
int open(const char *path, int flags, ...) __attribute__((alias("open64")));

/* The way to a descriptor's file is to ask for its path. */
int fcntl64(int number, int request, ...) {
    char link[32], *argument;
    va_list rest;
    va_start(rest, request);
    argument = va_arg(rest, char *);
    va_end(rest);
    if (request != MACOS_F_GETPATH)
        return syscall(SYS_fcntl, number, request, argument);
    snprintf(link, sizeof link, "/proc/self/fd/%d", number);
    ssize_t length = readlink(link, argument, MACOS_PATH_MAX - 1);
    if (length < 0)
        return -1;
    argument[length] = 0;
    return 0;
}
int fcntl(int number, int request, ...) __attribute__((alias("fcntl64")));
