/* Time, processes, signals, latches, locks and the client. */
#include <errno.h>
#include <signal.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "forward.h"

#define SECOND INT64_C(1000000000)
#define FOREVER (-1)

/* Says what the server calls this wait. Answers whether it has timed out. */
static bool await(CallKind kind, int64_t what) {
    const char *name = wait_event();
    return forward((Call){kind, {what}, strlen(name)}, name);
}

int clock_gettime(clockid_t clock, struct timespec *result) {
    if (!is_forwarding()) /* another library's constructor */
        return REAL(clock_gettime)(clock, result);
    int64_t now = forward((Call){.kind = READ_CLOCK}, NULL);
    *result = (struct timespec){now / SECOND, now % SECOND};
    return 0;
}

int gettimeofday(struct timeval *restrict result, void *restrict zone __attribute__((unused))) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *result = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *result) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return result ? (*result = now.tv_sec) : now.tv_sec;
}

int nanosleep(const struct timespec *length, struct timespec *left __attribute__((unused))) {
    await(PAUSE, length->tv_sec * SECOND + length->tv_nsec);
    return 0;
}

/* statement_timeout and its kind. The server sets only single shots of ITIMER_REAL. */
int setitimer(__itimer_which_t which, const struct itimerval *restrict timer, struct itimerval *restrict old) {
    if (which != ITIMER_REAL || old || timerisset(&timer->it_interval))
        refuse("setitimer, for other than one alarm");
    forward((Call){SET_ALARM, {timer->it_value.tv_sec * SECOND + timer->it_value.tv_usec * 1000}, 0}, NULL);
    return 0;
}

pid_t fork(void) {
    int of_child = open_channel();
    pid_t pid = REAL(fork)();
    if (pid == 0) {
        adopt_channel(of_child);
        return 0;
    }
    close(of_child);
    forward((Call){FORKED, {pid}, 0}, NULL);
    return pid;
}

/* Each process calls this just after it has seeded the generator that ANALYZE samples with. */
void srandom(unsigned ignored __attribute__((unused))) {
    int64_t seed = forward((Call){.kind = SEED}, NULL);
    seed_server(seed);
    REAL(srandom)(seed);
}

/* The kernel then frees the segment with its last process, however that ends. */
void *shmat(int id, const void *address, int flags) {
    void *attached = REAL(shmat)(id, address, flags);
    struct shmid_ds status;
    if (shmctl(id, IPC_STAT, &status) == 0 && status.shm_cpid == getpid())
        shmctl(id, IPC_RMID, NULL);
    return attached;
}

/* The target raises the signal in its own turn, so that no handler runs beside another process. */
int kill(pid_t pid, int number) {
    if (number == 0 || pid == getpid())
        return REAL(kill)(pid, number);
    bool is_unknown = forward((Call){SEND_SIGNAL, {abs(pid), number}, 0}, NULL);
    return is_unknown ? (errno = ESRCH, -1) : 0;
}

/* A latch is a signal that the set watches, so a look without waiting tells whether it has come. */
int epoll_wait(int set, struct epoll_event *events, int room, int timeout_ms) {
    int found = REAL(epoll_wait)(set, events, room, 0);
    if (found != 0)
        return found;
    bool has_timed_out = await(AWAIT_LATCH, timeout_ms < 0 ? FOREVER : timeout_ms * (SECOND / 1000));
    found = REAL(epoll_wait)(set, events, room, 0);
    return found != 0 || has_timed_out ? found : (errno = EINTR, -1);
}

int sem_wait(sem_t *semaphore) {
    while (sem_trywait(semaphore) != 0)
        await(AWAIT_SEMAPHORE, (intptr_t)semaphore);
    return 0;
}

int sem_post(sem_t *semaphore) {
    int result = REAL(sem_post)(semaphore);
    forward((Call){POST_SEMAPHORE, {(intptr_t)semaphore}, 0}, NULL);
    return result;
}

/* prefetchsim is the client, and its real connection carries no data. */
ssize_t recv(int socket __attribute__((unused)), void *buffer, size_t room, int flags __attribute__((unused))) {
    return forward_for_text((Call){RECEIVE, {room}, 0}, NULL, buffer);
}

ssize_t send(int socket __attribute__((unused)), const void *buffer, size_t bytes, int flags __attribute__((unused))) {
    size_t part = bytes < MAX_TEXT ? bytes : MAX_TEXT;
    forward((Call){SEND, .text_bytes = part}, buffer);
    return part;
}
