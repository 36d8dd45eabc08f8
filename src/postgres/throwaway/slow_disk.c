/*
 * A slow disk for a throwaway server, which loads this by LD_PRELOAD. Every read call lasts until a deadline, whatever
 * its size and however many run.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* The file `slow_disk.state`, which all processes share. */
static volatile struct {
    uint64_t delay_ns;
    uint64_t is_loaded;
} *state;

__attribute__((constructor)) static void set_up(void) {
    int file = open("slow_disk.state", O_RDWR);
    void *mapped = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    if (mapped == MAP_FAILED)
        return;
    close(file);
    state = mapped;
    state->is_loaded = 1;
    /* Otherwise each sleep would be up to 50 us longer. */
    prctl(PR_SET_TIMERSLACK, 1);
}

ssize_t preadv(int file, const struct iovec *parts, int count, off_t offset) {
    uint64_t delay_ns = state ? state->delay_ns : 0;
    struct timespec deadline;
    ssize_t result;
    int error;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += (deadline.tv_nsec + delay_ns) / 1000000000;
    deadline.tv_nsec = (deadline.tv_nsec + delay_ns) % 1000000000;
    result = syscall(SYS_preadv, file, parts, count, offset, 0);
    error = errno;
    while (delay_ns > 0 && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR) {}
    errno = error;
    return result;
}

ssize_t pread(int file, void *buffer, size_t bytes, off_t offset) {
    return preadv(file, &(struct iovec){buffer, bytes}, 1, offset);
}

/* A server that was built with _FILE_OFFSET_BITS=64 calls them by these names. */
ssize_t preadv64(int, const struct iovec *, int, off64_t) __attribute__((alias("preadv")));
ssize_t pread64(int, void *, size_t, off64_t) __attribute__((alias("pread")));
