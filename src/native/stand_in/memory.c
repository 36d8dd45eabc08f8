/*
 * Memory.  Each allocation ends at a stretch that cannot be touched, and has another before it.  An index of 16 bits
 * that goes astray therefore crashes, and does not damage the simulator.
 */

#define GUARD_BYTES ((size_t) 4 << 20)
#define MAX_ALLOCATIONS (16 * MAX_SCANS)

static struct
{
	char	   *mapping;
	size_t		usable_bytes;
	void	   *in_use;
	size_t		size;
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
		FAIL("asked palloc for %zu bytes, with %d of at most %d allocations in use", size, place, MAX_ALLOCATIONS);
	if (allocations[place].usable_bytes != usable_bytes)
	{
		char	   *mapping = mmap(NULL, usable_bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (mapping == MAP_FAILED || mprotect(mapping + GUARD_BYTES, usable_bytes, PROT_READ | PROT_WRITE) != 0)
			FAIL("could not be given %zu bytes of memory", size);
		unmap(place);
		allocations[place].mapping = mapping;
		allocations[place].usable_bytes = usable_bytes;
	}
	allocations[place].size = size;
	allocations[place].in_use = allocations[place].mapping + GUARD_BYTES + usable_bytes - MAXALIGN(size);

	/* Code that reads what it has not set finds the same in every run. */
	return memset(allocations[place].in_use, 0x7f, size);
}

static int
place_of(void *pointer, const char *function)
{
	for (int place = 0; place < MAX_ALLOCATIONS; place++)
	{
		if (pointer && allocations[place].in_use == pointer)
			return place;
	}
	fail("passed %s a pointer that is not allocated", function);
}

void
pfree(void *pointer)
{
	NOTE_CALL_SITE();
	allocations[place_of(pointer, "pfree")].in_use = NULL;
}

void *
repalloc(void *pointer, Size size)
{
	size_t		old_size = allocations[place_of(pointer, "repalloc")].size;
	void	   *moved = memcpy(palloc(size), pointer, Min(size, old_size));

	pfree(pointer);
	return moved;
}

/* A size that overflows becomes one that palloc refuses. */
Size		add_size(Size a, Size b) { return a > SIZE_MAX - b ? SIZE_MAX : a + b; }
Size		mul_size(Size a, Size b) { return b > 0 && a > SIZE_MAX / b ? SIZE_MAX : a * b; }

void	   *palloc0(Size size) { return memset(palloc(size), 0, size); }
void	   *palloc_mul(Size size, Size count) { return palloc(mul_size(size, count)); }
void	   *palloc0_mul(Size size, Size count) { return palloc0(mul_size(size, count)); }
void	   *repalloc_mul(void *pointer, Size size, Size count) { return repalloc(pointer, mul_size(size, count)); }
