/* What a compiler's instrumentation calls. */

extern const ElfW(Ehdr) __ehdr_start;

/* -fsanitize-coverage=trace-pc calls this in every basic block. */
void
__sanitizer_cov_trace_pc(void)
{
	size_t		place = ((char *) __builtin_return_address(0) - (char *) &__ehdr_start) / BLOCK_SPACING;

	stand_in_progress.basic_blocks++;
	if (place < stand_in_progress.places)
		stand_in_progress.reached[place] = true;
}

/* The hooks of the sanitizers and of gcov.  One that reports something is a fault, and the others do nothing. */
#define REPORTS(name, what) \
void hook_##name(void) __asm__(#name); \
void hook_##name(void) { FAIL("%s", what); }

#define IGNORED(name) \
long hook_##name(void) __asm__(#name); \
long hook_##name(void) { return 0; }

HOOKS

#ifdef HAS_ADDRESS_SANITIZER

/* Its checks look up each address in a shadow of all memory, at a place that is compiled in.  Zero means usable. */
#define SHADOW_OF(address) ((char *) ((uintptr_t) (address) / 8 + 0x7fff8000))
#define USER_MEMORY_END ((uintptr_t) 1 << 47)
#define STACK_IN_USE (256 << 10)

int			__asan_option_detect_stack_use_after_return;

/* Another copy of the library may have mapped it already. */
static void
map_shadow(void)
{
	if (msync(SHADOW_OF(0), 1, MS_ASYNC) != 0 &&
		mmap(SHADOW_OF(0), USER_MEMORY_END / 8, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED &&
		errno != EEXIST)
		FAIL("could not be given the address sanitizer's shadow memory");
}

/* The frames that an escape has skipped are still marked there. */
static void
forget_skipped_frames(void)
{
	memset(SHADOW_OF((char *) way_out - STACK_IN_USE), 0, STACK_IN_USE / 8);
}

void	   *__asan_memcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
void	   *__asan_memmove(void *to, const void *from, size_t size) { return memmove(to, from, size); }
void	   *__asan_memset(void *to, int byte, size_t size) { return memset(to, byte, size); }

#else
static void map_shadow(void) { }
static void forget_skipped_frames(void) { }
#endif
