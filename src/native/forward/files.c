/* The server's files. The bytes are really read and written, and only the time is simulated. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "forward.h"

/* The descriptors of tables and indexes. The server keeps at most max_files_per_process open. */
static bool is_relation[1 << 16];

static bool is_of_relation(int fd) { return fd >= 0 && fd < (int)sizeof is_relation && is_relation[fd]; }

/*
 * O_DIRECT is dropped, so that the data comes quickly from the real cache. Runs share a relation's file, which is
 * read-only, until one of them writes to it and is given a copy.
 */
int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int fd = REAL(open)(path, flags & ~O_DIRECT, mode);
    if (fd < 0 && errno == EACCES && !(flags & (O_CREAT | O_TRUNC)))
        fd = REAL(open)(path, flags & ~(O_DIRECT | O_ACCMODE));
    if (fd >= 0 && fd < (int)sizeof is_relation && is_forwarding())
        is_relation[fd] = forward((Call){OPEN, {fd}, strlen(path)}, path);
    return fd;
}

int __open_2(const char *path, int flags) { return open(path, flags); }

void reopen(int fd, const char *path, size_t length) {
    if (is_of_relation(fd)) {
        int copy = REAL(open)(strndupa(path, length), O_RDWR);
        dup3(copy, fd, O_CLOEXEC);
        close(copy);
    }
}

int close(int fd) {
    if (is_of_relation(fd))
        is_relation[fd] = false;
    return REAL(close)(fd);
}

ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset) {
    ssize_t bytes = REAL(preadv)(fd, parts, count, offset);
    if (bytes > 0 && is_forwarding())
        forward((Call){READ, {fd, offset, bytes, slot_that_reads_into(parts->iov_base)}, 0}, NULL);
    return bytes;
}

ssize_t pread(int fd, void *buffer, size_t bytes, off_t offset) {
    return preadv(fd, &(struct iovec){buffer, bytes}, 1, offset);
}

int posix_fadvise(int fd, off_t offset, off_t bytes, int advice) {
    if (is_of_relation(fd) && advice == POSIX_FADV_WILLNEED)
        forward((Call){ADVISE, {fd, offset, bytes}, 0}, NULL);
    else if (is_of_relation(fd))
        refuse("posix_fadvise, with other advice than WILLNEED");
    return 0;
}

static void announce_write(int fd, off_t offset, size_t bytes) { forward((Call){WRITE, {fd, offset, bytes}, 0}, NULL); }

ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset) {
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += parts[i].iov_len;
    announce_write(fd, offset, bytes);
    return REAL(pwritev)(fd, parts, count, offset);
}

ssize_t pwrite(int fd, const void *buffer, size_t bytes, off_t offset) {
    return pwritev(fd, &(struct iovec){(void *)buffer, bytes}, 1, offset);
}

int posix_fallocate(int fd, off_t offset, off_t bytes) {
    announce_write(fd, offset, 0);
    return REAL(posix_fallocate)(fd, offset, bytes);
}

int ftruncate(int fd, off_t bytes) {
    announce_write(fd, bytes, 0);
    return REAL(ftruncate)(fd, bytes);
}

int truncate(const char *path, off_t bytes) {
    forward((Call){TRUNCATE, .text_bytes = strlen(path)}, path);
    return REAL(truncate)(path, bytes);
}

/* Syncs are counted and not made, since nothing need survive a crash. */
int fsync(int fd) { return forward((Call){SYNC, {fd}, 0}, NULL); }
int fdatasync(int fd) { return fsync(fd); }
int sync_file_range(int fd, off64_t offset, off64_t bytes, unsigned flags) {
    return (void)offset, (void)bytes, (void)flags, fsync(fd);
}

/* These would get at a relation's data without the simulated disk. */
ssize_t read(int fd, void *buffer, size_t bytes) {
    if (is_of_relation(fd))
        refuse("read, on a relation's file");
    return REAL(read)(fd, buffer, bytes);
}

void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset) {
    if (is_of_relation(fd))
        refuse("mmap, on a relation's file");
    return REAL(mmap)(address, bytes, protection, flags, fd, offset);
}

FILE *fopen(const char *path, const char *mode) {
    FILE *file = REAL(fopen)(path, mode);
    if (file && is_forwarding() && forward((Call){OPEN, {fileno(file)}, strlen(path)}, path))
        refuse("fopen, on a relation's file");
    return file;
}

ALSO_NAMED(open, open64);
ALSO_NAMED(__open_2, __open64_2);
ALSO_NAMED(pread, pread64);
ALSO_NAMED(pread, __pread_chk);
ALSO_NAMED(pread, __pread64_chk);
ALSO_NAMED(preadv, preadv64);
ALSO_NAMED(posix_fadvise, posix_fadvise64);
ALSO_NAMED(pwrite, pwrite64);
ALSO_NAMED(pwritev, pwritev64);
ALSO_NAMED(posix_fallocate, posix_fallocate64);
ALSO_NAMED(ftruncate, ftruncate64);
ALSO_NAMED(truncate, truncate64);
ALSO_NAMED(read, __read_chk);
ALSO_NAMED(mmap, mmap64);
ALSO_NAMED(fopen, fopen64);
