/* Each process's socket to prefetchsim: a call goes out, and orders come back, of which the last is to resume. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "forward.h"

typedef struct {
    int64_t kind;
    int64_t arguments[4];
    int64_t text_bytes;
} Order;

enum { RESUME, RAISE, REAP, REOPEN, COMPLETE };

static int channel = -1;
static char received[16384];
static size_t received_from, received_to;

bool is_forwarding(void) { return channel >= 0; }

/* prefetchsim has hung up, or is gone. A postmaster outlives its children, so that none is left as a zombie. */
static _Noreturn void leave(void) {
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
    _Exit(0);
}

static void receive(void *into, size_t bytes) {
    while (bytes > 0) {
        if (received_from == received_to) {
            ssize_t got = REAL(read)(channel, received, sizeof received);
            if (got < 0 && errno == EINTR)
                continue;
            if (got <= 0)
                leave();
            received_from = 0;
            received_to = got;
        }
        size_t part = bytes < received_to - received_from ? bytes : received_to - received_from;
        into = mempcpy(into, received + received_from, part);
        received_from += part;
        bytes -= part;
    }
}

static int64_t obey(void *reply) {
    uint64_t signals = 0;
    char path[1024];
    Order order;
    do {
        receive(&order, sizeof order);
        receive(order.kind == RESUME ? reply : path, order.text_bytes);
        const int64_t *given = order.arguments;
        if (order.kind == RAISE)
            signals |= UINT64_C(1) << given[0];
        else if (order.kind == REOPEN)
            reopen(given[0], path, order.text_bytes);
        else if (order.kind == COMPLETE)
            post_completion(given[0], given[1], given[2]);
        /* A child really ends some time after its last call. Waiting for that makes SIGCHLD and waitpid repeat. */
        else if (order.kind == REAP)
            while (waitid(P_PID, given[0], &(siginfo_t){0}, WEXITED | WNOWAIT) < 0 && errno == EINTR)
                continue;
    } while (order.kind != RESUME);
    allow_work(order.arguments[1], order.arguments[2], order.arguments[3]);
    /* A handler may make calls of its own, so this comes last. */
    for (; signals; signals &= signals - 1)
        raise(__builtin_ctzll(signals));
    return order.arguments[0];
}

/* `reply` takes the text that comes with the answer. */
int64_t forward_for_text(Call call, const void *text, void *reply) {
    static RelationCounts relations[MAX_RELATIONS];
    int saved_errno = errno;
    Caller caller;
    describe_caller(&caller, relations);
    struct iovec parts[] = {{&call, sizeof call},
                            {&caller, sizeof caller},
                            {relations, caller.relations * sizeof *relations},
                            {(void *)text, call.text_bytes}};
    if (sendmsg(channel, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, MSG_NOSIGNAL) < 0)
        leave();
    int64_t answer = obey(reply);
    errno = saved_errno;
    return answer;
}

int64_t forward(Call call, const void *text) { return forward_for_text(call, text, NULL); }

/* It returns only while nothing is being timed. */
void refuse(const char *name) {
    if (is_forwarding())
        forward((Call){UNMODELLED, .text_bytes = strlen(name)}, name);
}

/* For a child that is about to be forked. The socket lies in the data folder, where the server works. */
int open_channel(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "forward.socket"};
    int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (REAL(connect)(opened, (struct sockaddr *)&address, sizeof address) < 0)
        leave();
    return opened;
}

/* A new process waits for its first turn. */
void adopt_channel(int own) {
    if (is_forwarding())
        close(channel);
    channel = own;
    obey(NULL);
}

/* The postmaster is given its socket as standard input. */
__attribute__((constructor)) static void start(void) {
    unsetenv("LD_PRELOAD");
    int own = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(STDIN_FILENO);
    REAL(open)("/dev/null", O_RDONLY);
    watch_blocks();
    watch_executor();
    adopt_channel(own);
}

/* A destructor runs after the server's own exit handlers. A process that ends without it has crashed. */
__attribute__((destructor)) static void end(void) {
    forward((Call){.kind = EXIT}, NULL);
    channel = -1;
}
