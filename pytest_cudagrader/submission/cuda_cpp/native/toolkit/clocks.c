/* The host's clocks, as a program that is linked with our libcudart sees them.
 *
 * They stand still during a CUDA call, and then move on by the time that a GPU would have made the
 * host wait. In grading they are also deterministic: they start at a fixed date, and otherwise move
 * only when they are read or waited for. Sleeps and timeouts take real time in either case.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

enum Mode { REAL, PREDICTED, FIXED };
enum { WALL, PROCESS_CPU };
#define SECOND 1000000000L
/* The fixed date is later than any file's, so that nothing looks as if it came from the future. */
#define FIXED_DATE (2100000000L * SECOND)
#define FIXED_UPTIME (1000 * SECOND)
#define FIXED_STEP 1000
#define NEXT(name) ({ static __typeof__(name) *found; found ?: (found = next_function(#name)); })

/* The predicted nanoseconds that the host has waited for the device. Python sets this. */
long cudagrader_waited;
/* What rdtsc.h subtracts from the processor's time-stamp counter. */
long cudagrader_hidden_ticks;

static pthread_mutex_t clock_lock = PTHREAD_MUTEX_INITIALIZER;
static long calls_under_way, waits_added, fixed_time, call_start[2], tick_start, hidden[2];
static __thread long hidden_from_thread;
/* While Python starts, its own threads wait for each other, which must not move the clocks. */
static int is_starting;

static enum Mode mode(void) {
    static int known = -1;
    const char *name = known < 0 ? getenv("CUDAGRADER_CLOCKS") ?: "" : "";
    if (known < 0) known = !strcmp(name, "fixed") ? FIXED : !strcmp(name, "predicted") ? PREDICTED : REAL;
    return known;
}

static int is_real(void) { return own.is_in_python || mode() == REAL; }

/* An old glibc gives dlsym the obsolete version of the pthread_cond functions. */
static void *next_function(const char *name) {
    return (strstr(name, "cond") ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : 0) ?: dlsym(RTLD_NEXT, name);
}

static long nanoseconds(const struct timespec *t) {
    return t->tv_sec > 8000000000L ? 8000000000L * SECOND : t->tv_sec * SECOND + t->tv_nsec;
}

static struct timespec as_timespec(long time) { return (struct timespec){time / SECOND, time % SECOND}; }

static long real_time(clockid_t id) {
    struct timespec now;
    return NEXT(clock_gettime)(id, &now) ? -1 : nanoseconds(&now);
}

static long ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* A signal handler may read a clock, so the lock is tried for a while and never waited for. */
static int lock_clocks(void) {
    for (int tries = 0; tries < 1000; tries++, sched_yield())
        if (!pthread_mutex_trylock(&clock_lock)) return 1;
    return 0;
}

static void unlock_clocks(int is_locked) { if (is_locked) pthread_mutex_unlock(&clock_lock); }

/* Returns this thread's CPU time, for `restart_clocks`. */
static long stop_clocks(void) {
    int is_locked = lock_clocks();
    if (!calls_under_way++) {
        tick_start = ticks(), call_start[WALL] = real_time(CLOCK_MONOTONIC);
        call_start[PROCESS_CPU] = real_time(CLOCK_PROCESS_CPUTIME_ID);
    }
    unlock_clocks(is_locked);
    return real_time(CLOCK_THREAD_CPUTIME_ID);
}

/* A host spins while it waits for a GPU, so the wait counts as CPU time too. */
static void restart_clocks(long thread_start) {
    static double all_ticks, all_time;
    int is_locked = lock_clocks();
    long wait = cudagrader_waited - waits_added;
    waits_added += wait, fixed_time += wait, hidden[WALL] -= wait, hidden[PROCESS_CPU] -= wait;
    hidden_from_thread += real_time(CLOCK_THREAD_CPUTIME_ID) - thread_start - wait;
    if (!--calls_under_way) {
        hidden[PROCESS_CPU] += real_time(CLOCK_PROCESS_CPUTIME_ID) - call_start[PROCESS_CPU];
        long took = real_time(CLOCK_MONOTONIC) - call_start[WALL];
        hidden[WALL] += took, all_time += took, all_ticks += ticks() - tick_start;
        if (mode() != REAL && all_time) cudagrader_hidden_ticks = hidden[WALL] * (all_ticks / all_time);
    }
    unlock_clocks(is_locked);
}

static long shown_time(clockid_t id) {
    int is_locked = lock_clocks(), kind = id == CLOCK_PROCESS_CPUTIME_ID ? PROCESS_CPU : WALL;
    int is_date = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI;
    int is_cpu = kind == PROCESS_CPU || id == CLOCK_THREAD_CPUTIME_ID;
    long now = real_time(id);
    if (now < 0 || id < 0) {} /* No such clock, or another process's. */
    else if (mode() == FIXED) now = (fixed_time += FIXED_STEP) + (is_date ? FIXED_DATE : is_cpu ? 0 : FIXED_UPTIME);
    else if (id == CLOCK_THREAD_CPUTIME_ID) now -= hidden_from_thread;
    else now -= hidden[kind] + (calls_under_way ? real_time(kind ? id : CLOCK_MONOTONIC) - call_start[kind] : 0);
    unlock_clocks(is_locked);
    return now;
}

int clock_gettime(clockid_t id, struct timespec *now) {
    long time = is_real() ? real_time(id) : shown_time(id);
    return time < 0 ? -1 : (*now = as_timespec(time), 0);
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return 0;
}

int timespec_get(struct timespec *now, int base) { return clock_gettime(CLOCK_REALTIME, now) ? 0 : base; }

time_t time(time_t *copy) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return copy ? *copy = now.tv_sec : now.tv_sec;
}

clock_t clock(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return nanoseconds(&used) / 1000;
}

/* ---- Waits. The program works a deadline out on its own clock, and the kernel keeps it on the real one. ---- */

static struct timespec real_deadline(clockid_t id, const struct timespec *deadline) {
    if (is_real()) return *deadline;
    long left = nanoseconds(deadline) - shown_time(id);
    return as_timespec(real_time(id) + (left > 0 ? left : 0));
}

/* A wait has run to its deadline, so the program's clocks must show that time at least. */
static void reach(clockid_t id, long deadline) {
    long behind = is_real() || is_starting ? 0 : deadline - shown_time(id);
    int is_locked = lock_clocks();
    if (behind > 0) fixed_time += behind, hidden[WALL] -= behind;
    unlock_clocks(is_locked);
}

/* Defines a function whose last parameter is a deadline on the clock `id`. `timed_out` tests its `result`. */
#define TIMED_WAIT(name, parameters, id, timed_out, ...) \
    int name parameters { \
        if (!deadline) return NEXT(name)(__VA_ARGS__, deadline); \
        struct timespec real = real_deadline(id, deadline); \
        int result = NEXT(name)(__VA_ARGS__, &real); \
        if (timed_out) reach(id, nanoseconds(deadline)); \
        return result; \
    }
#define DEADLINE const struct timespec *deadline
#define RETURNS_TIMEOUT result == ETIMEDOUT
#define SETS_TIMEOUT result && errno == ETIMEDOUT
/* A condition variable does not say which clock it uses, but only a date is this large. */
#define ITS_CLOCK (deadline->tv_sec > 1000000000 ? CLOCK_REALTIME : CLOCK_MONOTONIC)
TIMED_WAIT(pthread_cond_timedwait, (pthread_cond_t *c, pthread_mutex_t *m, DEADLINE), ITS_CLOCK, RETURNS_TIMEOUT, c, m)
TIMED_WAIT(pthread_mutex_timedlock, (pthread_mutex_t *m, DEADLINE), CLOCK_REALTIME, RETURNS_TIMEOUT, m)
TIMED_WAIT(pthread_rwlock_timedrdlock, (pthread_rwlock_t *l, DEADLINE), CLOCK_REALTIME, RETURNS_TIMEOUT, l)
TIMED_WAIT(pthread_rwlock_timedwrlock, (pthread_rwlock_t *l, DEADLINE), CLOCK_REALTIME, RETURNS_TIMEOUT, l)
TIMED_WAIT(pthread_timedjoin_np, (pthread_t t, void **r, DEADLINE), CLOCK_REALTIME, RETURNS_TIMEOUT, t, r)
TIMED_WAIT(sem_timedwait, (sem_t *s, DEADLINE), CLOCK_REALTIME, SETS_TIMEOUT, s)
#if __GLIBC_PREREQ(2, 30)
TIMED_WAIT(pthread_cond_clockwait, (pthread_cond_t *c, pthread_mutex_t *m, clockid_t id, DEADLINE), id, RETURNS_TIMEOUT, c, m, id)
TIMED_WAIT(pthread_mutex_clocklock, (pthread_mutex_t *m, clockid_t id, DEADLINE), id, RETURNS_TIMEOUT, m, id)
TIMED_WAIT(pthread_rwlock_clockrdlock, (pthread_rwlock_t *l, clockid_t id, DEADLINE), id, RETURNS_TIMEOUT, l, id)
TIMED_WAIT(pthread_rwlock_clockwrlock, (pthread_rwlock_t *l, clockid_t id, DEADLINE), id, RETURNS_TIMEOUT, l, id)
TIMED_WAIT(sem_clockwait, (sem_t *s, clockid_t id, DEADLINE), id, SETS_TIMEOUT, s, id)
#endif

/* std::future waits in libstdc++, which calls the kernel directly. It returns false on a timeout. */
#define FUTURE_WAIT(name, id) \
    _Bool name(void *self, unsigned *word, unsigned value, _Bool is_timed, long seconds, long fraction) { \
        struct timespec deadline = {seconds, fraction}, real = is_timed ? real_deadline(id, &deadline) : deadline; \
        _Bool is_woken = NEXT(name)(self, word, value, is_timed, real.tv_sec, real.tv_nsec); \
        if (!is_woken) reach(id, nanoseconds(&deadline)); \
        return is_woken; \
    }
FUTURE_WAIT(_ZNSt28__atomic_futex_unsigned_base19_M_futex_wait_untilEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE, CLOCK_REALTIME)
FUTURE_WAIT(_ZNSt28__atomic_futex_unsigned_base26_M_futex_wait_until_steadyEPjjbNSt6chrono8durationIlSt5ratioILl1ELl1EEEENS2_IlS3_ILl1ELl1000000000EEEE, CLOCK_MONOTONIC)

int clock_nanosleep(clockid_t id, int flags, const struct timespec *time, struct timespec *left) {
    if (is_real()) return NEXT(clock_nanosleep)(id, flags, time, left);
    long deadline = nanoseconds(time) + (flags & TIMER_ABSTIME ? 0 : shown_time(id));
    struct timespec real = flags & TIMER_ABSTIME ? real_deadline(id, time) : *time;
    int failure = NEXT(clock_nanosleep)(id, flags, &real, left);
    if (!failure) reach(id, deadline);
    return failure;
}

int nanosleep(const struct timespec *time, struct timespec *left) {
    int failure = clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
    return failure ? (errno = failure, -1) : 0;
}

int usleep(useconds_t microseconds) {
    struct timespec time = as_timespec(1000L * microseconds);
    return nanosleep(&time, 0);
}

unsigned sleep(unsigned seconds) {
    struct timespec time = {seconds, 0};
    return nanosleep(&time, &time) ? time.tv_sec : 0;
}

/* std::random_device. In grading it is deterministic too, so that every submission gets the same inputs. */
unsigned _ZNSt13random_device9_M_getvalEv(void *self) {
    static unsigned draws;
    return mode() == FIXED ? ++draws * 2654435761u : NEXT(_ZNSt13random_device9_M_getvalEv)(self);
}
