/*
 * Stands in for the server around a read_stream.o, and passes the stream's requests on to the engine.
 *
 * It is compiled against the user's headers, so that only this C knows their structs.  library.rs is the other side
 * of everything whose name begins with stand_in_.  Each simulated backend has its own copy of all global variables,
 * those of the stream included, so this is written as for one process.
 *
 * The parts are compiled as one file, since the server's headers take most of the time.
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

/* Made for each tree by link.rs: the stream's own headers, HAS_... for what the tree has, SETTINGS and HOOKS. */
#include "tree.h"

/* Most of the server's functions need no argument here. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#undef qsort
#undef vsnprintf

#include "engine.c"

#include "buffers.c"
#include "instrumentation.c"
#include "memory.c"
#include "messages.c"
#include "server.c"

#include "scan.c"
