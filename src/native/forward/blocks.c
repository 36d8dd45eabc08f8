/* The basic blocks that a server has run, and the place where it has crashed. */
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "forward.h"

#define BLOCK_SPACING 4
#define FRAMES 32
#define SLOT_BITS 20
#define MAX_SEGMENTS 64

/* All processes share this with prefetchsim, whose `postgres/hosted/blocks.rs` has the same layout. */
static struct {
    uint64_t crash[FRAMES];
    uint64_t reached[1 << SLOT_BITS]; /* a hash table, in which 0 is a free slot */
} *shared;

int64_t basic_blocks;

/* The code of the binaries that this process has met so far. */
static struct segment {
    uintptr_t start, size, base;
    uint64_t name_hash;
} segments[MAX_SEGMENTS];
static int known_segments;

static int learn_segment(struct dl_phdr_info *binary, size_t size, void *address) {
    (void)size;
    uint32_t name_hash = 0;
    for (const char *letter = basename(binary->dlpi_name); *letter; letter++)
        name_hash = name_hash * 31 + (unsigned char)*letter;
    for (const ElfW(Phdr) *part = binary->dlpi_phdr; part < binary->dlpi_phdr + binary->dlpi_phnum; part++) {
        struct segment segment = {binary->dlpi_addr + part->p_vaddr, part->p_memsz, binary->dlpi_addr, name_hash};
        if (part->p_type == PT_LOAD && (uintptr_t)address - segment.start < segment.size) {
            segments[known_segments++] = segment;
            return true;
        }
    }
    return false;
}

/* The same in every process, wherever the binary is loaded. `native/machine_code.rs` reads it. It is 0 if unknown. */
static uint64_t portable(void *address) {
    for (int i = 0; i < MAX_SEGMENTS; i++) {
        if (i == known_segments && !dl_iterate_phdr(learn_segment, address))
            break;
        if ((uintptr_t)address - segments[i].start < segments[i].size)
            return segments[i].name_hash << 32 | ((uintptr_t)address - segments[i].base);
    }
    return 0;
}

/* -fsanitize-coverage=trace-pc calls this in every basic block. */
void __sanitizer_cov_trace_pc(void) {
    if (!shared)
        return;
    basic_blocks++;
    uint64_t block = portable(__builtin_return_address(0)) / BLOCK_SPACING * BLOCK_SPACING;
    uint64_t slot = block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
    while (shared->reached[slot] && shared->reached[slot] != block)
        slot = (slot + 1) % (1 << SLOT_BITS);
    shared->reached[slot] = block;
}

/* The first two frames are this handler's and the kernel's. The crash comes again on return, and ends the process. */
static void note_crash(int number) {
    void *frames[2 + FRAMES];
    int count = backtrace(frames, 2 + FRAMES);
    for (int i = 2; i < count; i++)
        shared->crash[i - 2] = portable((char *)frames[i] - (i > 2));
    raise(number);
}

/* The postmaster is given the shared file as standard output. */
void watch_blocks(void) {
    void *mapped = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, STDOUT_FILENO, 0);
    shared = mapped == MAP_FAILED ? NULL : mapped;
    close(STDOUT_FILENO);
    REAL(open)("/dev/null", O_WRONLY);
    const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    for (size_t i = 0; shared && i < sizeof crashes / sizeof *crashes; i++) {
        struct sigaction former;
        /* A sanitizer's own handler says more. */
        if (sigaction(crashes[i], NULL, &former) == 0 && former.sa_handler == SIG_DFL)
            sigaction(crashes[i], &(struct sigaction){.sa_handler = note_crash, .sa_flags = SA_RESETHAND}, NULL);
    }
}
