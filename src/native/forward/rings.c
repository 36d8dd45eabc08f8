/*
 * io_uring, with rings in plain shared memory of which the kernel knows nothing. The server looks at them with
 * liburing's inline functions, so they have its layout.
 */
#include "pg_config.h"

#include "forward.h"

#ifdef USE_LIBURING
#include <errno.h>
#include <liburing.h>
#include <sys/mman.h>
#include <unistd.h>

/* What the kernel would keep. */
typedef struct {
    unsigned sq_head, sq_tail, cq_head, cq_tail, sq_mask, cq_mask, entries, flags;
    struct io_uring_cqe cqes[];
} Ring;

/* The postmaster makes all rings before it forks, so their addresses hold in every process. */
int io_uring_queue_init(unsigned wanted, struct io_uring *uring, unsigned flags) {
    unsigned entries = 2;
    while (entries < wanted)
        entries *= 2;
    size_t bytes = sizeof(Ring) + entries * (2 * sizeof(struct io_uring_cqe) + sizeof(struct io_uring_sqe));
    Ring *ring = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (ring == MAP_FAILED || flags != 0)
        return ring == MAP_FAILED ? -ENOMEM : -EOPNOTSUPP;
    *ring = (Ring){.sq_mask = entries - 1, .cq_mask = 2 * entries - 1, .entries = entries};
    *uring = (struct io_uring){
        .sq = {.khead = &ring->sq_head, .ktail = &ring->sq_tail, .kflags = &ring->flags,
               .kring_mask = &ring->sq_mask, .kring_entries = &ring->entries,
               .sqes = (struct io_uring_sqe *)(ring->cqes + 2 * entries)},
        .cq = {.khead = &ring->cq_head, .ktail = &ring->cq_tail, .kring_mask = &ring->cq_mask,
               .cqes = ring->cqes, .ring_ptr = ring},
        .ring_fd = -1,
    };
#ifdef IORING_SETUP_DEFER_TASKRUN /* liburing 2.3 and later keep copies */
    uring->sq.ring_mask = ring->sq_mask;
    uring->sq.ring_entries = entries;
    uring->cq.ring_mask = ring->cq_mask;
    uring->cq.ring_entries = 2 * entries;
#endif
    return 0;
}

/* The server then falls back on io_uring_queue_init. */
int io_uring_queue_init_mem(unsigned entries, struct io_uring *uring, struct io_uring_params *params, void *memory,
                            size_t bytes) {
    return (void)entries, (void)uring, (void)params, (void)memory, (void)bytes, -EINVAL;
}

/* The data is copied at once. Nobody looks at it before its completion is posted. */
int io_uring_submit(struct io_uring *uring) {
    Ring *ring = uring->cq.ring_ptr;
    int submitted = 0;
    for (; ring->sq_head != uring->sq.sqe_tail; ring->sq_head++, submitted++) {
        const struct io_uring_sqe *sqe = &uring->sq.sqes[ring->sq_head & ring->sq_mask];
        if (sqe->opcode != IORING_OP_READ && sqe->opcode != IORING_OP_READV)
            refuse("io_uring_submit, for other than a read");
        if (sqe->rw_flags != 0 || (sqe->flags & ~IOSQE_ASYNC) != 0)
            refuse("io_uring_submit, with other flags than IOSQE_ASYNC");
        ssize_t bytes = sqe->opcode == IORING_OP_READ ? REAL(pread)(sqe->fd, (void *)sqe->addr, sqe->len, sqe->off)
                                                      : REAL(preadv)(sqe->fd, (void *)sqe->addr, sqe->len, sqe->off);
        int64_t result = bytes < 0 ? -errno : bytes, is_offloaded = sqe->flags & IOSQE_ASYNC;
        forward((Call){SUBMIT_READ, {sqe->fd, sqe->off, result, (intptr_t)ring, sqe->user_data, is_offloaded, submitted}, 0},
                NULL);
    }
    return submitted;
}

void post_completion(int64_t address, int64_t user_data, int64_t result) {
    Ring *ring = (Ring *)address;
    ring->cqes[ring->cq_tail++ & ring->cq_mask] = (struct io_uring_cqe){.user_data = user_data, .res = result};
}

unsigned io_uring_peek_batch_cqe(struct io_uring *uring, struct io_uring_cqe **found, unsigned room) {
    Ring *ring = uring->cq.ring_ptr;
    unsigned count = 0;
    for (; count < room && ring->cq_head + count != ring->cq_tail; count++)
        found[count] = &ring->cqes[(ring->cq_head + count) & ring->cq_mask];
    return count;
}

int io_uring_wait_cqes(struct io_uring *uring, struct io_uring_cqe **first, unsigned wanted,
                       struct __kernel_timespec *timeout, sigset_t *mask) {
    if (timeout || mask)
        refuse("io_uring_wait_cqes, with a timeout or a mask");
    while (io_uring_cq_ready(uring) < wanted)
        forward((Call){AWAIT_RING, {(intptr_t)uring->cq.ring_ptr}, 0}, NULL);
    io_uring_peek_batch_cqe(uring, first, 1);
    return 0;
}
#else
void post_completion(int64_t address, int64_t user_data, int64_t result) { (void)address, (void)user_data, (void)result; }
#endif
