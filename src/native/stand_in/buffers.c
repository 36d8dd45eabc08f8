/* The buffer manager. */

uint32		GetPinLimit(void) { return scan->settings.pin_limit; }
uint32		GetAdditionalPinLimit(void) { return ASK(additional_pin_limit, false); }
int			GetAccessStrategyPinLimit(BufferAccessStrategy ring) { return ring ? scan->settings.strategy_pin_limit : NBuffers; }
void		ReleaseBuffer(Buffer buffer) { ASK(release_buffer, buffer); }
BlockNumber BufferGetBlockNumber(Buffer buffer) { return ASK(block_of, buffer); }
void		pgaio_enter_batchmode(void) { ASK(set_batch_mode, true); }
void		pgaio_exit_batchmode(void) { ASK(set_batch_mode, false); }
void		pgaio_submit_staged(void) { ASK(submit_staged); }
void		AbandonReadBuffers(ReadBuffersOperation *operation) { ASK(abandon_read, operation); }

uint32
GetLocalPinLimit(void)
{
	if (scan->settings.local_pin_limit == 0)
		FAIL("took a permanent table for a temporary one");
	return scan->settings.local_pin_limit;
}

uint32
GetAdditionalLocalPinLimit(void)
{
	GetLocalPinLimit();
	return ASK(additional_pin_limit, true);
}

/* A wait reference holds the address of its operation. */
#define NO_HANDLE PG_UINT32_MAX

bool		pgaio_wref_valid(PgAioWaitRef *reference) { return reference->aio_index != NO_HANDLE; }

#ifdef HAS_COMPLETION_CHECK
bool
pgaio_wref_check_done(PgAioWaitRef *reference)
{
	if (!pgaio_wref_valid(reference))
		FAIL("passed pgaio_wref_check_done a reference that is not valid");
	return ASK(has_read_ended, (void *) ((uint64) reference->generation_upper << 32 | reference->generation_lower));
}
#endif

static void
check_passed_on(const ReadBuffersOperation *operation)
{
#define CHECK(field) \
	if (operation->field != scan->given.field) \
		fail("started a read with another " #field " than it was given")

	CHECK(rel);
	CHECK(smgr);
	CHECK(persistence);
	CHECK(forknum);
	CHECK(strategy);
#undef CHECK
}

static inline __attribute__((always_inline)) bool
start_read(ReadBuffersOperation *operation, Buffer *buffers, BlockNumber first, int *blocks, int flags, bool is_single)
{
	Buffer		copy[MAX_IO_COMBINE_LIMIT];
	int			wanted = *blocks;
	int64		started;

	NOTE_CALL_SITE();
	check_passed_on(operation);
	if (wanted < 1 || wanted > MAX_IO_COMBINE_LIMIT)
		FAIL("asked for a read of %d blocks", wanted);

	/* The engine works on a copy, so that a bad pointer crashes here, where it is the stream's fault. */
	memcpy(copy, buffers, wanted * sizeof(Buffer));
	if (is_single)
		copy[0] = InvalidBuffer;
	started = ASK(start_read, operation, copy, first, &wanted, is_single,
				  flags & READ_BUFFERS_ISSUE_ADVICE, flags & READ_BUFFERS_SYNCHRONOUSLY);
	memcpy(buffers, copy, *blocks * sizeof(Buffer));
	*blocks = wanted;
	if (started)
	{
		operation->buffers = buffers;
		operation->blocknum = first;
		operation->nblocks = *blocks;
		operation->nblocks_done = 0;
		operation->flags = flags | (io_method == IOMETHOD_SYNC ? READ_BUFFERS_SYNCHRONOUSLY : 0);
operation->io_wref = (PgAioWaitRef) {io_method == IOMETHOD_SYNC ? NO_HANDLE : 0,
			(uint64) operation >> 32, (uint32) (uint64) operation};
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
	bool		waited pg_attribute_unused() = ASK(wait_read, operation);

	operation->nblocks_done = operation->nblocks;
#ifdef HAS_WAIT_RESULT
	return waited;
#endif
}
