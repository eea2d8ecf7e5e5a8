/* Takes native memory in each way that a library might. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *kept[1 << 20];
static long count;
static void *(*volatile allocate)(size_t) = malloc;

static void hold(void *block) { kept[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED)] = block; }

static char *map(long size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

#define EACH(name, statement) \
    long name(long times, long size) { \
        for (long i = 0; i < times; i++) { statement; } \
        return 0; \
    }

EACH(keep, hold(malloc(size)))
EACH(keep_zeroed, hold(calloc(size / 8, 8)))
EACH(keep_through_a_pointer, hold(allocate(size)))
EACH(keep_grown, hold(realloc(realloc(malloc(size / 4), size / 2), size)))
EACH(keep_aligned, void *block; if (posix_memalign(&block, 64, size) == 0) hold(block))
EACH(keep_copies, char text[size]; memset(text, 'x', size); text[size - 1] = 0; hold(strdup(text)))
EACH(churn, void *volatile block = malloc(size); free(block))
EACH(keep_a_quarter, void *volatile block = malloc(size); i % 4 ? free(block) : hold(block))
EACH(map_and_touch_half, memset(map(size), 1, size / 2))
EACH(map_and_trim, char *start = memset(map(size), 1, size); munmap(start + size / 4, size / 2))
EACH(map_and_move, memset(mremap(map(4096), 4096, size, MREMAP_MAYMOVE), 1, size))
EACH(map_and_unmap, munmap(memset(map(size), 1, size), size))

/* What jemalloc defines beside malloc: its own calls, and C++'s new and delete by their linked names. */
#define WEAK __attribute__((weak))
WEAK void *mallocx(size_t, int), *rallocx(void *, size_t, int), *_Znwm(size_t), *_Znam(size_t);
WEAK void dallocx(void *, int), sdallocx(void *, size_t, int), _ZdlPv(void *), _ZdaPvm(void *, size_t);

EACH(keep_with_flags, hold(rallocx(mallocx(size / 2, 0), size, 0)))
EACH(keep_new, hold(i % 2 ? _Znwm(size) : _Znam(size)))
EACH(churn_with_flags, i % 2 ? dallocx(mallocx(size, 0), 0) : sdallocx(mallocx(size, 0), size, 0))
EACH(churn_new, i % 2 ? _ZdlPv(_Znwm(size)) : _ZdaPvm(_Znam(size), size))

long release(void) {
    while (count > 0) free(kept[--count]);
    return 0;
}

long map_a_file_and_grow(long times, long size) {
    int file = memfd_create("file", 0);
    if (ftruncate(file, size)) return -1;
    void *start = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    memset(mremap(start, 4096, size, MREMAP_MAYMOVE), 1, size);
    return 0;
}

/* As libxml2 does when it is given another allocator. */
long replace_the_pointer(void) { return (allocate = (void *)getpid) == NULL; }

/* As a library does that hardens its table of functions. */
static struct __attribute__((aligned(65536))) { void *(*volatile allocate)(size_t); } table = {malloc};
long protect_a_table(void) { return mprotect(&table, sizeof table, PROT_READ); }

long ask_for_a_size(long times, long size) { return malloc_usable_size(malloc(size)) >= size; }

/* As a program does that has looked `free` up by name. */
long churn_past_the_hook(long times, long size) {
    void (*real_free)(void *) = dlsym(RTLD_DEFAULT, "free");
    for (long i = 0; i < times; i++) real_free(malloc(size));
    return 0;
}

static void *keep_as_told(void *told) { return (void *)keep(((long *)told)[0], ((long *)told)[1]); }

/* The thread has the least stack that the system allows. */
long keep_in_a_thread(long times, long size) {
    long told[] = {times, size};
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    return pthread_create(&thread, &attributes, keep_as_told, told) || pthread_join(thread, NULL);
}

/* How many calls changed errno. */
long count_changes_of_errno(long times, long size) {
    long changes = 0;
    for (long i = 0; i < times; i++) {
        *(volatile int *)&errno = EDOM;
        churn(1, size);
        changes += *(volatile int *)&errno != EDOM;
    }
    return changes;
}

/* Whether this library calls the real malloc, and dlsym still knows who is asking. */
long has_real_malloc(void) { return allocate == dlsym(RTLD_DEFAULT, "malloc"); }
long finds_itself(void) { return dlsym(RTLD_DEFAULT, "finds_itself") != NULL; }
