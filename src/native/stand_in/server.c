/* The server's settings and catalogs. */

int			effective_io_concurrency, maintenance_io_concurrency, io_combine_limit, io_max_combine_limit;
int			io_method, io_direct_flags, io_max_concurrency, io_workers, io_min_workers, io_max_workers;
int			NBuffers, NLocBuffer, MaxConnections;
Oid			MyDatabaseId = 1;
volatile sig_atomic_t InterruptPending;

SMgrRelation smgropen(RelFileLocator locator, ProcNumber backend) { return &scan->storage; }
void		smgrpin(SMgrRelation unused) { }
void		ProcessInterrupts(void) { }
bool		IsCatalogRelationOid(Oid unused) { return scan->settings.is_of_catalog; }
bool
IsCatalogRelation(Relation relation)
{
	if (relation == NULL)
		FAIL("passed IsCatalogRelation a null pointer");
	return scan->settings.is_of_catalog;
}

#define TABLESPACE 16385

static int
of_tablespace(Oid tablespace, int setting)
{
	if (scan->settings.is_of_catalog)
		fail("looked up a tablespace's settings for a catalog, although that lookup reads the catalogs");
	if (tablespace != TABLESPACE)
		fail("looked up the settings of another tablespace than its table's");
	return setting;
}

int			get_tablespace_io_concurrency(Oid oid) { NOTE_CALL_SITE(); return of_tablespace(oid, effective_io_concurrency); }
int			get_tablespace_maintenance_io_concurrency(Oid oid) { NOTE_CALL_SITE(); return of_tablespace(oid, maintenance_io_concurrency); }

void
pg_qsort(void *base, size_t count, size_t size, int (*compare) (const void *, const void *))
{
	qsort(base, count, size, compare);
}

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


/* The clock is the simulated one.  Version 19 reads it through clock_gettime while the TSC is off. */

bool		timing_initialized = true, timing_tsc_enabled;
uint64		ticks_per_ns_scaled, max_ticks_no_overflow;

TimestampTz GetCurrentTimestamp(void) { return ASK(read_clock) / 1000; }

int
clock_gettime(clockid_t unused, struct timespec *now)
{
	int64		nanoseconds = ASK(read_clock);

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
void forbidden_##name(void) { FAIL("called " #name ", which " what); }
#define EXITS(name) FORBIDDEN(name, "ends a process")
#define SLEEPS(name) FORBIDDEN(name, "puts the backend to sleep")

EXITS(exit) EXITS(_exit) EXITS(_Exit) EXITS(quick_exit) EXITS(proc_exit) EXITS(pthread_exit) EXITS(kill) EXITS(raise)
SLEEPS(sleep) SLEEPS(usleep) SLEEPS(nanosleep) SLEEPS(clock_nanosleep) SLEEPS(pg_usleep)
SLEEPS(pause) SLEEPS(poll) SLEEPS(select)
