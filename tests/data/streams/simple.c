/*
 * A small read stream for the tests: a constant distance, and one block in each read.  The setting `fault` breaks it
 * in one way after a few blocks, and `twist` gives it other sound behaviour.
 */
#include "postgres.h"

#include <unistd.h>

#include "catalog/catalog.h"
#include "portability/instr_time.h"
#include "storage/aio.h"
#include "storage/read_stream.h"
#include "utils/rel.h"
#include "utils/spccache.h"

#define PLACES 64

enum
{
	SOUND, ASSERTS, RAISES, CRASHES, SPINS, POLLS, RECURSES, OVERRUNS, SWAPS, SKIPS_WAIT, LEAKS, RELEASES_TWICE, ENDS_EARLY,
	READS_BEYOND, FORWARDS_STALE, STAYS_IN_BATCH, MIXES_DATA, EXITS, SLEEPS, BLOCKS
};

enum
{
	PLAIN, COUNTS_IN_STATIC, WATCHES_CLOCK
};

/* The first of these is defined elsewhere, as a setting in bufmgr.c would be. */
extern int	stream_distance;
int			stream_fault, stream_twist;

static int	blocks_of_process;

typedef struct Place
{
	Buffer		buffer;
	bool		is_open;
	int64		data[16];		/* more than any caller asks for */
	ReadBuffersOperation read;
} Place;

struct ReadStream
{
	ReadStreamBlockNumberCB callback;
	void	   *callback_data;
	int			max_reads, open_reads, max_pins, first, end, distance;
	bool		batches, has_ended, is_temporary;
	Place		places[PLACES];
};

static bool
has_fault(ReadStream *stream, int fault)
{
	return stream_fault == fault && stream->first > 5;
}

static bool
has_room(ReadStream *stream)
{
	int			queued = stream->end - stream->first;

	if (stream->is_temporary && queued > 0 && GetAdditionalLocalPinLimit() == 0)
		return false;
	return queued < Min(stream->distance, stream->max_pins) && stream->open_reads < stream->max_reads;
}

static void
fill(ReadStream *stream)
{
	if (stream->batches)
		pgaio_enter_batchmode();
	while (!stream->has_ended && has_room(stream))
	{
		Place	   *place = &stream->places[stream->end % PLACES];
		BlockNumber block = stream->callback(stream, stream->callback_data, &place->data);
		int			blocks = 1;

		stream->has_ended = block == InvalidBlockNumber;
		if (stream->has_ended)
			break;
		place->buffer = has_fault(stream, FORWARDS_STALE) ? stream->places[0].buffer : InvalidBuffer;
		block += has_fault(stream, READS_BEYOND) ? 1000000000 : 0;
		place->is_open = StartReadBuffers(&place->read, &place->buffer, block, &blocks, 0);
		stream->open_reads += place->is_open;
		stream->end++;
	}
	if (stream->batches && !has_fault(stream, STAYS_IN_BATCH))
		pgaio_exit_batchmode();
}

static int
recurse(int depth)
{
	volatile int frame[100] = {depth};

	return recurse(depth + 1) + frame[0];
}

static void
misbehave(ReadStream *stream)
{
	if (has_fault(stream, ASSERTS))
		ExceptionalCondition("stream->first <= 5", __FILE__, __LINE__);
	if (has_fault(stream, RAISES))
		elog(ERROR, "block number %d is one too many", stream->first);
	if (has_fault(stream, CRASHES))
		*(volatile int *) stream->callback_data = 1;
	if (has_fault(stream, RECURSES))
		recurse(0);
	if (has_fault(stream, OVERRUNS))
		stream->places[PLACES + stream->first].buffer = 1;
	while (has_fault(stream, SPINS))
		;
	while (has_fault(stream, POLLS))
		GetAdditionalPinLimit();
	if (has_fault(stream, EXITS))
		exit(0);
	if (has_fault(stream, SLEEPS))
		sleep(1000);
	if (has_fault(stream, BLOCKS))
	{
		int			ends[2];

		pipe(ends);
		read(ends[0], ends, 1);
	}
	elog(DEBUG1, "block number %d is next", stream->first);
}

ReadStream *
read_stream_begin_relation(int flags, BufferAccessStrategy strategy, Relation rel, ForkNumber fork,
						   ReadStreamBlockNumberCB callback, void *callback_data, size_t data_size)
{
	ReadStream *stream = palloc0(sizeof(ReadStream));

	stream->callback = callback;
	stream->callback_data = callback_data;
	stream->max_reads = IsCatalogRelation(rel) ? effective_io_concurrency : get_tablespace_io_concurrency(rel->rd_locator.spcOid);
	stream->max_reads = Max(1, stream->max_reads);
	for (int i = 0; i < PLACES; i++)
		stream->places[i].read = (ReadBuffersOperation) {rel, RelationGetSmgr(rel), rel->rd_rel->relpersistence, fork, strategy};
	stream->max_pins = GetAccessStrategyPinLimit(strategy);
	stream->is_temporary = RelationUsesLocalBuffers(rel);
	stream->distance = stream_distance;
	stream->batches = flags & READ_STREAM_USE_BATCHING;
	return stream;
}

Buffer
read_stream_next_buffer(ReadStream *stream, void **data)
{
	Place	   *place;
	instr_time	now;

	misbehave(stream);
	blocks_of_process++;
	if (stream_twist == COUNTS_IN_STATIC)
		stream->distance = Min(blocks_of_process / 20 + 1, PLACES - 1);
	if (stream_twist == WATCHES_CLOCK)
	{
		INSTR_TIME_SET_CURRENT(now);
		stream->distance = INSTR_TIME_GET_MILLISEC(now) < 50 ? 1 : stream_distance;
	}
	if (stream->first == stream->end)
		fill(stream);
	if (stream->first == stream->end || (has_fault(stream, ENDS_EARLY) && !stream->has_ended))
		return InvalidBuffer;

	place = &stream->places[(stream->first + has_fault(stream, SWAPS)) % PLACES];
	if (place->is_open && !has_fault(stream, SKIPS_WAIT))
		WaitReadBuffers(&place->read);
	stream->open_reads -= place->is_open;
	if (data)
		*data = has_fault(stream, MIXES_DATA) ? &stream->places[0].data : &place->data;
	stream->first++;
	fill(stream);
	return place->buffer;
}

void
read_stream_reset(ReadStream *stream)
{
	stream->has_ended = true;
	while (stream->first < stream->end)
	{
		Buffer		buffer = read_stream_next_buffer(stream, NULL);

		if (!has_fault(stream, LEAKS))
			ReleaseBuffer(buffer);
		if (has_fault(stream, RELEASES_TWICE))
			ReleaseBuffer(buffer);
	}
	stream->has_ended = false;
}

void
read_stream_end(ReadStream *stream)
{
	read_stream_reset(stream);
	pfree(stream);
}
