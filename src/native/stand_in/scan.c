/* The scan's calls.  Each answers false if the stream's code was left by an escape. */

#define ENTER(new_context) \
	jmp_buf		here; \
	context = (new_context); \
	way_out = &here; \
	if (_setjmp(here)) \
		return forget_skipped_frames(), false

/* It is large, so that too little room for it does not vanish in padding. */
typedef struct PerBufferData
{
	BlockNumber copies[16];
} PerBufferData;

static BlockNumber
next_block(ReadStream *asking, void *unused, void *per_buffer_data)
{
	int64		block = ASK(next_block);

#ifdef HAS_PAUSE
	if (block == PAUSE)
		return read_stream_pause(asking);
#endif
	if (!scan->settings.has_per_buffer_data)
		return block;
	NOTE_CALL_SITE();
	if (per_buffer_data == NULL)
		fail("gave its callback no place for the per-buffer data");
	for (size_t i = 0; i < lengthof(((PerBufferData *) NULL)->copies); i++)
		((PerBufferData *) per_buffer_data)->copies[i] = block;
	return block;
}

static void
check_per_buffer_data(const PerBufferData *data, BlockNumber block)
{
	if (data == NULL)
		fail("returned block %u without its per-buffer data", block);
	for (size_t i = 0; i < lengthof(data->copies); i++)
	{
		if (data->copies[i] != block)
			fail("returned block %u with the per-buffer data of another block", block);
	}
}

/* The scenario's concurrency is that of the stream's own kind.  The other kind has the server's default. */
static void
configure_server(const int *parameters)
{
	effective_io_concurrency = maintenance_io_concurrency = 16;
	if (scan->settings.is_for_maintenance && !scan->settings.is_of_catalog)
		maintenance_io_concurrency = scan->settings.effective_io_concurrency;
	else
		effective_io_concurrency = scan->settings.effective_io_concurrency;
	NLocBuffer = scan->settings.local_pin_limit;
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
}

static void
open_relation(void)
{
	bool		is_temporary = scan->settings.local_pin_limit > 0;
	ProcNumber	owner = is_temporary ? 0 : INVALID_PROC_NUMBER;

	scan->storage.smgr_rlocator = (RelFileLocatorBackend) {{.spcOid = TABLESPACE}, owner};
	scan->class.reltablespace = TABLESPACE;
	scan->class.relpersistence = is_temporary ? RELPERSISTENCE_TEMP : RELPERSISTENCE_PERMANENT;
	scan->relation = (RelationData) {.rd_smgr = &scan->storage,.rd_rel = &scan->class,.rd_backend = owner,
		.rd_locator = scan->storage.smgr_rlocator.locator,
		.rd_islocaltemp = is_temporary};
}

static ReadStream *
begin_stream(const Settings *settings)
{
	ReadBuffersOperation *given = &scan->given;
	size_t		data_size = settings->has_per_buffer_data ? sizeof(PerBufferData) : 0;
	int			flags = (settings->is_for_maintenance ? READ_STREAM_MAINTENANCE : 0) |
		(settings->is_sequential ? READ_STREAM_SEQUENTIAL : 0) |
		(settings->is_full ? READ_STREAM_FULL : 0) |
		(settings->batch_mode ? READ_STREAM_USE_BATCHING : 0);

/* Only a caller that reads all of a fork may name another than the main one. */
	*given = (ReadBuffersOperation) {.rel = &scan->relation,.smgr = &scan->storage,
		.persistence = scan->class.relpersistence,.forknum = settings->is_full ? FSM_FORKNUM : MAIN_FORKNUM,
		.strategy = settings->strategy_pin_limit ? (BufferAccessStrategy) settings : NULL};
#ifdef HAS_SMGR_STREAMS
	if (settings->lacks_relation)
	{
		given->rel = NULL;
		return read_stream_begin_smgr_relation(flags, given->strategy, given->smgr, given->persistence, given->forknum,
											   next_block, NULL, data_size);
	}
#endif
	return read_stream_begin_relation(flags, given->strategy, given->rel, given->forknum, next_block, NULL, data_size);
}

bool
stand_in_begin(void *new_context, const Engine *new_engine, const Settings *new_settings, const int *parameters)
{
	ENTER(new_context);
	engine = new_engine;
	scan->settings = *new_settings;
	map_shadow();
	configure_server(parameters);
	open_relation();
	scan->stream = begin_stream(&scan->settings);
#ifdef HAS_STATISTICS
	if (scan->settings.keeps_statistics)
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
	if (*buffer != InvalidBuffer && scan->settings.has_per_buffer_data)
		check_per_buffer_data(data, BufferGetBlockNumber(*buffer));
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
	release_all();
}

/* Where this library begins. */
const void *stand_in_base(void) { return &__ehdr_start; }

/* Where its global variables are: its writable segment, less what the loader has made read-only. */
char *
stand_in_globals(size_t *bytes)
{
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
