/* Calls that would wait, or get at the disk, in a way that is not simulated. Each is refused by its name. */
#include "forward.h"

/* Any of them takes at most six arguments, all in the registers for whole numbers. */
#define REFUSED(name)                                                                                                  \
    long name(long a, long b, long c, long d, long e, long f) {                                                        \
        refuse(#name);                                                                                                 \
        return REAL(name)(a, b, c, d, e, f);                                                                           \
    }

/* Other programs, other threads and the network. */
REFUSED(popen) REFUSED(system) REFUSED(posix_spawn) REFUSED(posix_spawnp) REFUSED(pthread_create)
REFUSED(connect) REFUSED(getaddrinfo)

/* Other ways to wait. */
REFUSED(select) REFUSED(pselect) REFUSED(poll) REFUSED(ppoll) REFUSED(__poll_chk) REFUSED(__ppoll_chk)
REFUSED(epoll_pwait) REFUSED(epoll_pwait2) REFUSED(sleep) REFUSED(usleep) REFUSED(clock_nanosleep) REFUSED(sched_yield)
REFUSED(sem_timedwait) REFUSED(sem_clockwait) REFUSED(semop) REFUSED(timerfd_create) REFUSED(timer_create)

/* Other ways to read, to write, or to ask what the kernel has cached. */
REFUSED(readv) REFUSED(preadv2) REFUSED(preadv64v2) REFUSED(pwritev2) REFUSED(pwritev64v2) REFUSED(readahead)
REFUSED(copy_file_range) REFUSED(sendfile) REFUSED(sendfile64) REFUSED(splice) REFUSED(fallocate) REFUSED(fallocate64)
REFUSED(mincore) REFUSED(aio_read) REFUSED(aio_read64) REFUSED(lio_listio) REFUSED(io_submit) REFUSED(syncfs)
REFUSED(io_uring_enter) REFUSED(io_uring_submit_and_wait) REFUSED(io_uring_submit_and_wait_timeout)
REFUSED(io_uring_submit_and_get_events) REFUSED(io_uring_get_events) REFUSED(io_uring_wait_cqe_timeout)
REFUSED(__io_uring_get_cqe)

/* A system call by its number could be any of those. */
long syscall(long number, long a, long b, long c, long d, long e, long f) {
    refuse("syscall");
    return REAL(syscall)(number, a, b, c, d, e, f);
}
