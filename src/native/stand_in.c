/*
 * Stands in for the server around a read_stream.o, and passes the stream's requests on to the engine.
 *
 * It is compiled against the user's headers, so that only this file knows their structs.  library.rs is the other side
 * of everything whose name begins with stand_in_.  Each simulated backend has its own copy of all global variables,
 * those of the stream included, so this is written as for one process.
 */
#include "postgres.h"

#include <link.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

#include "datatype/timestamp.h"
#include "miscadmin.h"
#include "storage/aio.h"
#include "storage/fd.h"
#include "storage/read_stream.h"
#include "utils/rel.h"

/* Made for each tree by link.rs: the stream's own headers, HAS_... for what the tree has, and SETTINGS. */
#include "tree.h"

#undef snprintf
#undef vsnprintf

/* A negative answer means that the run is over. */
typedef struct Engine
{
	int64		(*next_block) (void *context);
	int64		(*start_read) (void *context, void *operation, Buffer *buffers, BlockNumber first, int *blocks,
							   bool is_single, bool issues_advice, bool is_synchronous);
	int64		(*wait_read) (void *context, void *operation);
	int64		(*abandon_read) (void *context, void *operation);
	int64		(*release_buffer) (void *context, Buffer buffer);
	int64		(*block_of) (void *context, Buffer buffer);
	int64		(*additional_pin_limit) (void *context);
	int64		(*set_batch_mode) (void *context, bool is_on);
	int64		(*read_clock) (void *context);
	int64		(*fail) (void *context, const char *what);
} Engine;

/* What start_read answers for a read that joins a running one.  It answers 1 for any other read, and 0 for a hit. */
#define ATTACHED 2

/* What next_block answers in place of a block. */
#define END_OF_STREAM ((int64) InvalidBlockNumber)
#define PAUSE (END_OF_STREAM + 1)

typedef struct Settings
{
	int			effective_io_concurrency;
	int			io_combine_limit;
	int			io_max_concurrency;
	int			min_workers;
	int			max_workers;
	int			shared_buffers;
	int			max_connections;
	int			pin_limit;
	int			ring_buffers;	/* 0 without a ring */
	bool		uses_sync;
	bool		uses_io_uring;
	bool		direct_io;
	bool		batch_mode;
	bool		is_sequential;
	bool		has_per_buffer_data;
} Settings;

typedef struct Statistics
{
	uint64		deliveries;
	uint64		pinned_sum;
	uint64		most_pinned;
	uint64		capacity;
	uint64		waits;
	uint64		reads;
	uint64		read_blocks;
	uint64		open_reads_sum;
} Statistics;

static const Engine *engine;
static void *context;
static jmp_buf *way_out;

/* A backend's scans, and the one whose call is running.  MAX_SCANS is from tree.h. */
static struct
{
	Settings	settings;
	ReadStream *stream;
#ifdef HAS_STATISTICS
	IOStats		io_stats;
#endif
}			scans[MAX_SCANS], *scan;

void
stand_in_select_scan(int place)
{
	scan = &scans[place];
}

/* Leaves the stream's code at once, as an ERROR does in the server. */
pg_noreturn void
stand_in_escape(void)
{
	_longjmp(*way_out, 1);
}

static int64
checked(int64 answer)
{
	if (answer < 0)
		stand_in_escape();
	return answer;
}

pg_noreturn static void
fail(const char *format,...)
{
	char		what[1024];
	va_list		arguments;

	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	engine->fail(context, what);
	stand_in_escape();
}


/* The server's settings and catalogs, for one ordinary table. */

int			effective_io_concurrency, maintenance_io_concurrency, io_combine_limit, io_max_combine_limit;
int			io_method, io_direct_flags, io_max_concurrency, io_workers, io_min_workers, io_max_workers;
int			NBuffers, NLocBuffer, MaxConnections;
Oid			MyDatabaseId = 1;
volatile sig_atomic_t InterruptPending;

static SMgrRelationData storage = {.smgr_rlocator.backend = INVALID_PROC_NUMBER};
static FormData_pg_class class = {.relpersistence = RELPERSISTENCE_PERMANENT};
static RelationData relation = {.rd_smgr = &storage,.rd_rel = &class,.rd_backend = INVALID_PROC_NUMBER};

SMgrRelation smgropen(RelFileLocator locator, ProcNumber backend) { return &storage; }
void		smgrpin(SMgrRelation unused) { }
void		ProcessInterrupts(void) { }
bool		IsCatalogRelation(Relation unused) { return false; }
bool		IsCatalogRelationOid(Oid unused) { return false; }
int			get_tablespace_io_concurrency(Oid unused) { return effective_io_concurrency; }
int			get_tablespace_maintenance_io_concurrency(Oid unused) { return maintenance_io_concurrency; }

/* The settings that the user's change adds.  Its own definition of a variable wins over the weak one. */
#define SETTING(variable, ...) __attribute__((weak)) int variable;
SETTINGS
#undef SETTING

/* For each of those, its variable, default, minimum and maximum. */
#define SETTING(variable, boot, least, most, ...) {&variable, boot, least, most},
const struct
{
	int		   *variable;
	int			boot, least, most;
}			stand_in_parameters[] = {SETTINGS {NULL}};


/* The buffer manager. */

uint32		GetPinLimit(void) { return scan->settings.pin_limit; }
uint32		GetAdditionalPinLimit(void) { return checked(engine->additional_pin_limit(context)); }
uint32		GetLocalPinLimit(void) { fail("took a permanent table for a temporary one"); }
uint32		GetAdditionalLocalPinLimit(void) { return GetLocalPinLimit(); }
int			GetAccessStrategyPinLimit(BufferAccessStrategy ring) { return ring ? scan->settings.ring_buffers : NBuffers; }
void		ReleaseBuffer(Buffer buffer) { checked(engine->release_buffer(context, buffer)); }
BlockNumber BufferGetBlockNumber(Buffer buffer) { return checked(engine->block_of(context, buffer)); }
void		pgaio_enter_batchmode(void) { checked(engine->set_batch_mode(context, true)); }
void		pgaio_exit_batchmode(void) { checked(engine->set_batch_mode(context, false)); }
void		AbandonReadBuffers(ReadBuffersOperation *operation) { checked(engine->abandon_read(context, operation)); }

static bool
start_read(ReadBuffersOperation *operation, Buffer *buffers, BlockNumber first, int *blocks, int flags, bool is_single)
{
	Buffer		copy[MAX_IO_COMBINE_LIMIT];
	int			wanted = *blocks;
	int64		started;

	if (wanted < 1 || wanted > MAX_IO_COMBINE_LIMIT)
		fail("asked for a read of %d blocks", wanted);

	/* The engine works on a copy, so that a bad pointer crashes here, where it is the stream's fault. */
	memcpy(copy, buffers, wanted * sizeof(Buffer));
	if (is_single)
		copy[0] = InvalidBuffer;
	started = checked(engine->start_read(context, operation, copy, first, &wanted, is_single,
										 flags & READ_BUFFERS_ISSUE_ADVICE, flags & READ_BUFFERS_SYNCHRONOUSLY));
	memcpy(buffers, copy, *blocks * sizeof(Buffer));
	*blocks = wanted;
	if (started)
	{
		operation->buffers = buffers;
		operation->blocknum = first;
		operation->nblocks = *blocks;
		operation->nblocks_done = 0;
		operation->flags = flags | (io_method == IOMETHOD_SYNC ? READ_BUFFERS_SYNCHRONOUSLY : 0);
#ifdef HAS_FOREIGN_IO
		operation->foreign_io = started == ATTACHED;
#endif
	}
	return started != 0;
}

bool
StartReadBuffers(ReadBuffersOperation *operation, Buffer *buffers, BlockNumber first, int *blocks, int flags)
{
	return start_read(operation, buffers, first, blocks, flags, false);
}

bool
StartReadBuffer(ReadBuffersOperation *operation, Buffer *buffer, BlockNumber block, int flags)
{
	int			blocks = 1;

	return start_read(operation, buffer, block, &blocks, flags, true);
}

#ifdef HAS_WAIT_RESULT
bool
#else
void
#endif
WaitReadBuffers(ReadBuffersOperation *operation)
{
	bool		waited pg_attribute_unused() = checked(engine->wait_read(context, operation));

	operation->nblocks_done = operation->nblocks;
#ifdef HAS_WAIT_RESULT
	return waited;
#endif
}


/* The clock is the simulated one.  Version 19 reads it through clock_gettime while the TSC is off. */

bool		timing_initialized = true, timing_tsc_enabled;
uint64		ticks_per_ns_scaled, max_ticks_no_overflow;

TimestampTz GetCurrentTimestamp(void) { return checked(engine->read_clock(context)) / 1000; }

int
clock_gettime(clockid_t unused, struct timespec *now)
{
	int64		nanoseconds = checked(engine->read_clock(context));

	now->tv_sec = nanoseconds / 1000000000;
	now->tv_nsec = nanoseconds % 1000000000;
	return 0;
}

int
gettimeofday(struct timeval *now, void *unused)
{
	TimestampTz microseconds = GetCurrentTimestamp();

	now->tv_sec = microseconds / 1000000;
	now->tv_usec = microseconds % 1000000;
	return 0;
}


/* These would end the simulator or hold it up, so a call of one is a fault.  The headers may declare any of them. */

#define FORBIDDEN(name, what) \
void forbidden_##name(void) __asm__(#name); \
void forbidden_##name(void) { fail("called " #name ", which " what); }
#define EXITS(name) FORBIDDEN(name, "ends a process")
#define SLEEPS(name) FORBIDDEN(name, "puts the backend to sleep")

EXITS(exit) EXITS(_exit) EXITS(_Exit) EXITS(quick_exit) EXITS(proc_exit) EXITS(pthread_exit) EXITS(kill) EXITS(raise)
SLEEPS(sleep) SLEEPS(usleep) SLEEPS(nanosleep) SLEEPS(clock_nanosleep) SLEEPS(pg_usleep)
SLEEPS(pause) SLEEPS(poll) SLEEPS(select)


/* Errors.  Messages below ERROR are dropped. */

static char message[512];

#define REPORTER(name) \
int \
name(const char *format,...) \
{ \
	va_list		arguments; \
	va_start(arguments, format); \
	vsnprintf(message, sizeof(message), format, arguments); \
	va_end(arguments); \
	return 0; \
}

REPORTER(errmsg)
REPORTER(errmsg_internal)

bool		errstart(int level, const char *domain) { return level >= ERROR; }
bool		errstart_cold(int level, const char *domain) { return level >= ERROR; }
int			errcode(int code) { return 0; }
int			errdetail(const char *format,...) { return 0; }
int			errhint(const char *format,...) { return 0; }
int			errhidestmt(bool hide) { return 0; }
int			errhidecontext(bool hide) { return 0; }

static const char *
file_name(const char *path)
{
	return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

void
errfinish(const char *file, int line, const char *function)
{
	fail("raised an ERROR at %s:%d: %s", file_name(file), line, message);
}

void
ExceptionalCondition(const char *condition, const char *file, int line)
{
	fail("failed Assert(%s) at %s:%d", condition, file_name(file), line);
}


/*
 * Memory.  Each allocation ends at a stretch that cannot be touched, and has another before it.  An index of 16 bits
 * that goes astray therefore crashes, and does not damage the simulator.
 */

#define GUARD_BYTES ((size_t) 4 << 20)
#define MAX_ALLOCATIONS (16 + MAX_SCANS)

static struct
{
	char	   *mapping;
	size_t		usable_bytes;
	void	   *in_use;
}			allocations[MAX_ALLOCATIONS];

static void
unmap(int place)
{
	if (allocations[place].mapping)
		munmap(allocations[place].mapping, allocations[place].usable_bytes + 2 * GUARD_BYTES);
	memset(&allocations[place], 0, sizeof(allocations[place]));
}

void *
palloc(Size size)
{
	size_t		usable_bytes = TYPEALIGN(65536, size + 1);
	int			place = 0;

	while (place < MAX_ALLOCATIONS && allocations[place].in_use)
		place++;
	if (place == MAX_ALLOCATIONS || size >= (1 << 30))
		fail("asked palloc for %zu bytes, with %d of at most %d allocations in use", size, place, MAX_ALLOCATIONS);
	if (allocations[place].usable_bytes != usable_bytes)
	{
		char	   *mapping = mmap(NULL, usable_bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (mapping == MAP_FAILED || mprotect(mapping + GUARD_BYTES, usable_bytes, PROT_READ | PROT_WRITE) != 0)
			fail("could not be given %zu bytes of memory", size);
		unmap(place);
		allocations[place].mapping = mapping;
		allocations[place].usable_bytes = usable_bytes;
	}
	allocations[place].in_use = allocations[place].mapping + GUARD_BYTES + usable_bytes - MAXALIGN(size);

	/* Code that reads what it has not set finds the same in every run. */
	return memset(allocations[place].in_use, 0x7f, size);
}

void	   *palloc0(Size size) { return memset(palloc(size), 0, size); }

void
pfree(void *pointer)
{
	for (int place = 0; place < MAX_ALLOCATIONS; place++)
	{
		if (pointer && allocations[place].in_use == pointer)
		{
			allocations[place].in_use = NULL;
			return;
		}
	}
	fail("passed pfree a pointer that is not allocated");
}


/* The scan's calls.  Each answers false if the stream's code was left by an escape. */

#define ENTER(new_context) \
	jmp_buf		here; \
	context = (new_context); \
	way_out = &here; \
	if (_setjmp(here)) \
		return false

static BlockNumber
next_block(ReadStream *asking, void *unused, void *per_buffer_data)
{
	int64		block = checked(engine->next_block(context));

#ifdef HAS_PAUSE
	if (block == PAUSE)
		return read_stream_pause(asking);
#endif
	if (scan->settings.has_per_buffer_data)
		*(BlockNumber *) per_buffer_data = block;
	return block;
}

bool
stand_in_begin(void *new_context, const Engine *new_engine, const Settings *new_settings, const int *parameters)
{
	int			flags = READ_STREAM_DEFAULT;

	ENTER(new_context);
	engine = new_engine;
	scan->settings = *new_settings;
	effective_io_concurrency = maintenance_io_concurrency = scan->settings.effective_io_concurrency;
	io_combine_limit = io_max_combine_limit = scan->settings.io_combine_limit;
	io_max_concurrency = scan->settings.io_max_concurrency;
	io_min_workers = scan->settings.min_workers;
	io_workers = io_max_workers = scan->settings.max_workers;
	io_direct_flags = scan->settings.direct_io ? IO_DIRECT_DATA : 0;
	NBuffers = scan->settings.shared_buffers;
	MaxConnections = scan->settings.max_connections;
	/* A build without liburing has no name for the third method. */
	io_method = scan->settings.uses_sync ? IOMETHOD_SYNC : IOMETHOD_WORKER + scan->settings.uses_io_uring;
	for (int i = 0; stand_in_parameters[i].variable; i++)
		*stand_in_parameters[i].variable = parameters[i];

	if (scan->settings.batch_mode)
		flags |= READ_STREAM_USE_BATCHING;
	if (scan->settings.is_sequential)
		flags |= READ_STREAM_SEQUENTIAL;
	scan->stream = read_stream_begin_relation(flags, scan->settings.ring_buffers ? (BufferAccessStrategy) &scan->settings : NULL,
										&relation, MAIN_FORKNUM, next_block, NULL,
										scan->settings.has_per_buffer_data ? sizeof(int64) : 0);
#ifdef HAS_STATISTICS
	read_stream_enable_stats(scan->stream, &scan->io_stats);
#endif
	return true;
}

bool
stand_in_next_buffer(void *new_context, Buffer *buffer)
{
	void	   *data = NULL;

	ENTER(new_context);
	*buffer = read_stream_next_buffer(scan->stream, scan->settings.has_per_buffer_data ? &data : NULL);
	if (*buffer != InvalidBuffer && scan->settings.has_per_buffer_data &&
		*(BlockNumber *) data != BufferGetBlockNumber(*buffer))
		fail("returned block %u with the per-buffer data of another block", BufferGetBlockNumber(*buffer));
	return true;
}

bool
stand_in_resume(void *new_context)
{
	ENTER(new_context);
#ifdef HAS_PAUSE
	read_stream_resume(scan->stream);
#endif
	return true;
}

bool
stand_in_reset(void *new_context)
{
	ENTER(new_context);
	read_stream_reset(scan->stream);
	return true;
}

bool
stand_in_end(void *new_context)
{
	ENTER(new_context);
	read_stream_end(scan->stream);
	return true;
}

/* What EXPLAIN (IO) has counted since the last call. */
void
stand_in_take_statistics(Statistics *taken)
{
#ifdef HAS_STATISTICS
	IOStats		counted = scan->io_stats;

	*taken = (Statistics) {counted.prefetch_count, counted.distance_sum, counted.distance_max,
		counted.distance_capacity, counted.wait_count, counted.io_count, counted.io_nblocks, counted.io_in_progress};
	scan->io_stats = (IOStats) {.distance_capacity = counted.distance_capacity};
#endif
}

/* The backend exits. */
void
stand_in_exit(void)
{
	for (int place = 0; place < MAX_ALLOCATIONS; place++)
		unmap(place);
}

/* Where this library's global variables are: its writable segment, less what the loader has made read-only. */
char *
stand_in_globals(size_t *bytes)
{
	extern const ElfW(Ehdr) __ehdr_start;
	char	   *base = (char *) &__ehdr_start;
	const ElfW(Phdr) * segments = (const ElfW(Phdr) *) (base + __ehdr_start.e_phoff);
	size_t		start = 0, end = 0;

	for (int i = 0; i < __ehdr_start.e_phnum; i++)
	{
		if (segments[i].p_type == PT_GNU_RELRO)
			start = Max(start, segments[i].p_vaddr + segments[i].p_memsz);
		if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_W))
		{
			start = Max(start, segments[i].p_vaddr);
			end = segments[i].p_vaddr + segments[i].p_memsz;
		}
	}
	*bytes = end - start;
	return base + start;
}
