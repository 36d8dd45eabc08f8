/* What passes between the stand-in and the engine. */

/* A negative answer means that the run is over. */
typedef struct Engine
{
	int64		(*next_block) (void *context);
	int64		(*start_read) (void *context, void *operation, Buffer *buffers, BlockNumber first, int *blocks,
							   bool is_single, bool issues_advice, bool is_synchronous);
	int64		(*wait_read) (void *context, void *operation);
	int64		(*abandon_read) (void *context, void *operation);
	int64		(*has_read_ended) (void *context, void *operation);
	int64		(*release_buffer) (void *context, Buffer buffer);
	int64		(*block_of) (void *context, Buffer buffer);
	int64		(*additional_pin_limit) (void *context, bool is_local);
	int64		(*set_batch_mode) (void *context, bool is_on);
	int64		(*submit_staged) (void *context);
	int64		(*read_clock) (void *context);
	int64		(*say) (void *context, int manner, const char *text);
	int64		(*fail) (void *context, const char *what);
} Engine;

/* What start_read answers for a read that joins a running one.  It answers 1 for any other read, and 0 for a hit. */
#define ATTACHED 2

/* What next_block answers in place of a block. */
#define END_OF_STREAM ((int64) InvalidBlockNumber)
#define PAUSE (END_OF_STREAM + 1)

/* The manners of say. */
enum { DEBUGS, LOGS, WARNS, PRINTS };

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
	int			strategy_pin_limit; /* 0 without a strategy */
	int			local_pin_limit;	/* 0 for a permanent table */
	bool		uses_sync;
	bool		uses_io_uring;
	bool		direct_io;
	bool		batch_mode;
	bool		is_sequential;
	bool		has_per_buffer_data;
	bool		is_for_maintenance;
	bool		is_full;
	bool		is_of_catalog;
	bool		lacks_relation;
	bool		keeps_statistics;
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

/* No two calls of the hook for basic blocks lie closer together than this many bytes. */
#define BLOCK_SPACING 4

/* The engine reads this at each request. */
struct
{
	char	   *call_site;		/* the return address of the request */
	uint64		basic_blocks;	/* since the last request */
	bool	   *reached;		/* by the address of a block */
	size_t		places;
}			stand_in_progress;

static const Engine *engine;
static void *context;
static jmp_buf *way_out;

/* A backend's scans, and the one whose call is running.  MAX_SCANS is from tree.h. */
static struct
{
	Settings	settings;
	ReadStream *stream;
	SMgrRelationData storage;
	FormData_pg_class class;
	RelationData relation;
	ReadBuffersOperation given; /* what the stream was told to read, and so must pass on */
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

/* These two are for the very function that the stream has called, since they note its return address. */
#define NOTE_CALL_SITE() (stand_in_progress.call_site = __builtin_return_address(0))
#define ASK(request, ...) (NOTE_CALL_SITE(), checked(engine->request(context, ##__VA_ARGS__)))
#define FAIL(...) (NOTE_CALL_SITE(), fail(__VA_ARGS__))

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
