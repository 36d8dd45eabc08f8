/* Errors end the run.  All other messages go to the engine, and so does whatever the stream prints. */

static char message[512];
static int	message_level;
static uint64 blocks_before_message;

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

bool
errstart(int level, const char *domain)
{
	message_level = level;
	blocks_before_message = stand_in_progress.basic_blocks;
	return true;
}

bool		errstart_cold(int level, const char *domain) { return errstart(level, domain); }
int			errcode(int code) { return 0; }
int			errdetail(const char *format,...) { return 0; }
int			errdetail_internal(const char *format,...) { return 0; }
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
	int			level = message_level;

	if (level >= ERROR)
		FAIL("raised an ERROR at %s:%d: %s", file_name(file), line, message);

	/* A server would not have made a message that it does not log. */
	if (level < LOG)
		stand_in_progress.basic_blocks = blocks_before_message;
	ASK(say, level < LOG ? DEBUGS : level < WARNING ? LOGS : WARNS, message);
}

void
ExceptionalCondition(const char *condition, const char *file, int line)
{
	FAIL("failed Assert(%s) at %s:%d", condition, file_name(file), line);
}

/* An object that was compiled for an executable can reach these only within the library. */
FILE	   *stdout, *stderr;

#define PRINTER(name, ...) \
int \
name(__VA_ARGS__,...) \
{ \
	va_list		arguments; \
	va_start(arguments, format); \
	vsnprintf(message, sizeof(message), format, arguments); \
	va_end(arguments); \
	ASK(say, PRINTS, message); \
	return strlen(message); \
}

PRINTER(pg_printf, const char *format)
PRINTER(pg_fprintf, FILE *file, const char *format)

int			fputs(const char *text, FILE *file) { return pg_printf("%s", text); }
int			fputc(int letter, FILE *file) { return pg_printf("%c", letter); }
int			fflush(FILE *file) { return 0; }

size_t
fwrite(const void *text, size_t size, size_t count, FILE *file)
{
	pg_printf("%.*s", (int) (size * count), (const char *) text);
	return count;
}

int
pg_snprintf(char *into, size_t room, const char *format,...)
{
	va_list		arguments;
	int			length;

	va_start(arguments, format);
	length = vsnprintf(into, room, format, arguments);
	va_end(arguments);
	return length;
}
