/*
 * Memory.  The first allocations each end at a stretch that cannot be touched, and have another before them.  An index of
 * 16 bits that goes astray therefore crashes, and does not damage the simulator.  Code that reads what it has not set, or
 * has freed, finds the same nonsense in every run.
 */

#define GUARD_BYTES ((size_t) 4 << 20)
#define GUARDED_ALLOCATIONS (16 + MAX_SCANS)
#define MAX_BYTES_IN_USE ((size_t) 1 << 30)
#define NONSENSE 0x7f

typedef struct Allocation
{
	struct Allocation *next;
	void	   *start;
	size_t		size;
	int			guarded_place;	/* -1 if it is from malloc */
} Allocation;

static Allocation *allocations;
static size_t bytes_in_use;

/* A mapping is kept for the next allocation of its size. */
static struct
{
	char	   *mapping;
	size_t		usable_bytes;
	bool		is_in_use;
}			guarded[GUARDED_ALLOCATIONS];

static void
unmap(int place)
{
	if (guarded[place].mapping)
		munmap(guarded[place].mapping, guarded[place].usable_bytes + 2 * GUARD_BYTES);
	memset(&guarded[place], 0, sizeof(guarded[place]));
}

static void *
take_guarded(int place, size_t size)
{
	size_t		usable_bytes = TYPEALIGN(65536, size + 1);

	if (guarded[place].usable_bytes != usable_bytes)
	{
		char	   *mapping = mmap(NULL, usable_bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (mapping == MAP_FAILED || mprotect(mapping + GUARD_BYTES, usable_bytes, PROT_READ | PROT_WRITE) != 0)
			return NULL;
		unmap(place);
		guarded[place].mapping = mapping;
		guarded[place].usable_bytes = usable_bytes;
	}
	guarded[place].is_in_use = true;
	return guarded[place].mapping + GUARD_BYTES + usable_bytes - MAXALIGN(size);
}

static void *
allocate(size_t size)
{
	int			place = GUARDED_ALLOCATIONS - 1;
	void	   *start;
	Allocation *allocation;

	if (size >= MAX_BYTES_IN_USE)
		fail("asked palloc for %zu bytes", size);
	if (bytes_in_use + size >= MAX_BYTES_IN_USE)
		fail("took over 1 GB from palloc without freeing it");
	while (place >= 0 && guarded[place].is_in_use)
		place--;
	start = place >= 0 ? take_guarded(place, size) : malloc(size + 1);
	allocation = malloc(sizeof(Allocation));
	if (start == NULL || allocation == NULL)
		fail("could not be given %zu bytes of memory", size);
	*allocation = (Allocation) {allocations, start, size, place};
	allocations = allocation;
	bytes_in_use += size + sizeof(Allocation);
	return memset(start, NONSENSE, size);
}

static Allocation **
link_to(void *pointer)
{
	for (Allocation **link = &allocations; *link; link = &(*link)->next)
	{
		if ((*link)->start == pointer)
			return link;
	}
	fail("freed memory that is not allocated");
}

static void
release(Allocation **link)
{
	Allocation *allocation = *link;

	memset(allocation->start, NONSENSE, allocation->size);
	if (allocation->guarded_place >= 0)
		guarded[allocation->guarded_place].is_in_use = false;
	else
		free(allocation->start);
	bytes_in_use -= allocation->size + sizeof(Allocation);
	*link = allocation->next;
	free(allocation);
}

static void *
reallocate(void *pointer, size_t size)
{
	size_t		old_size = (*link_to(pointer))->size;
	void	   *moved = memcpy(allocate(size), pointer, Min(size, old_size));

	release(link_to(pointer));
	return moved;
}

static void
release_all(void)
{
	while (allocations)
		release(&allocations);
	for (int place = 0; place < GUARDED_ALLOCATIONS; place++)
		unmap(place);
}

/* A size that overflows becomes one that palloc refuses. */
Size		add_size(Size a, Size b) { return a > SIZE_MAX - b ? SIZE_MAX : a + b; }
Size		mul_size(Size a, Size b) { return b > 0 && a > SIZE_MAX / b ? SIZE_MAX : a * b; }

void	   *palloc(Size size) { NOTE_CALL_SITE(); return allocate(size); }
void	   *palloc0(Size size) { NOTE_CALL_SITE(); return memset(allocate(size), 0, size); }
void	   *repalloc(void *pointer, Size size) { NOTE_CALL_SITE(); return reallocate(pointer, size); }
void		pfree(void *pointer) { NOTE_CALL_SITE(); release(link_to(pointer)); }

void	   *palloc_mul(Size size, Size count) { return palloc(mul_size(size, count)); }
void	   *palloc0_mul(Size size, Size count) { return palloc0(mul_size(size, count)); }
void	   *repalloc_mul(void *pointer, Size size, Size count) { return repalloc(pointer, mul_size(size, count)); }
