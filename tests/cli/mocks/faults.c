// Preloaded into a command, it makes $FAULT (full, SIGINT, SIGKILL or SIGSTOP) strike at the $FAULT_AT-th call that
// changes the disk, and names that call on standard error. With $FAULT_NO_TMPFILE the disk lacks unnamed files and
// the flags of renameat2, as NFS does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static int calls;

static int is_due(void) { return __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) == atoi(getenv("FAULT_AT")); }

/// Returns whether the call fails.
static int strike(const char* call) {
  fprintf(stderr, "fault in %s\n", call);
  if (strcmp(getenv("FAULT"), "full") == 0) {
    errno = ENOSPC;
    return 1;
  }
  if (strcmp(getenv("FAULT"), "SIGSTOP") == 0) return raise(SIGSTOP);
  raise(strcmp(getenv("FAULT"), "SIGINT") == 0 ? SIGINT : SIGKILL);
  return 0;
}

static int is_on_disk(int file) {
  struct stat status;
  return fstat(file, &status) == 0 && S_ISREG(status.st_mode);
}

ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  if (is_due()) {
    REAL(pwrite)(file, bytes, count / 2, offset);
    if (strike("pwrite")) return -1;
  }
  return REAL(pwrite)(file, bytes, count, offset);
}

ssize_t write(int file, const void* bytes, size_t count) {
  return is_on_disk(file) && is_due() && strike("write") ? -1 : REAL(write)(file, bytes, count);
}

ssize_t writev(int file, const struct iovec* parts, int count) {
  return is_on_disk(file) && is_due() && strike("write") ? -1 : REAL(writev)(file, parts, count);
}

int fdatasync(int file) { return is_due() && strike("fdatasync") ? -1 : 0; }

int mkdir(const char* path, mode_t mode) { return is_due() && strike("mkdir") ? -1 : REAL(mkdir)(path, mode); }

int rename(const char* from, const char* to) { return is_due() && strike("rename") ? -1 : REAL(rename)(from, to); }

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  if (getenv("FAULT_NO_TMPFILE") != NULL) {
    errno = EINVAL;
    return -1;
  }
  return is_due() && strike("rename") ? -1 : REAL(renameat2)(from_folder, from, to_folder, to, flags);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return is_due() && strike("linkat") ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int open(const char* path, int flags, ...) {
  const int is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (is_unnamed && getenv("FAULT_NO_TMPFILE") != NULL) {
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = is_unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return REAL(open)(path, flags, mode);
}
