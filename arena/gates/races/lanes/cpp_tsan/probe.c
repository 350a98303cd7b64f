/* Linked into every program that the cpp-tsan lane watches. It marks the run's folder once the program proves
 * to run under ThreadSanitizer, and again, with the CPUs that it may use, when it starts a thread. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef int create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
extern create __interceptor_pthread_create __attribute__((weak));

static int is_watched(void) {
    const char *folder = getenv("ARENA_RACE_RUN"), *options = getenv("TSAN_OPTIONS");
    return __interceptor_pthread_create && folder && options && strstr(options, folder);
}

static void mark(int parallelism) {
    char path[4096];
    if (is_watched()) {
        snprintf(path, sizeof path, "%s/parallelism-%d", getenv("ARENA_RACE_RUN"), parallelism);
        mkdir(path, 0700);
    }
}

__attribute__((constructor)) static void start(void) {
    const char *wanted = getenv("ARENA_RACE_CPUS");
    cpu_set_t cpus;
    if (wanted && !sched_getaffinity(0, sizeof cpus, &cpus)) {
        for (int cpu = 0; CPU_COUNT(&cpus) > atoi(wanted) && cpu < CPU_SETSIZE; cpu++)
            CPU_CLR(cpu, &cpus);
        sched_setaffinity(0, sizeof cpus, &cpus);
    }
    mark(1);
    /* Its reports go elsewhere, so its coverage must not count. */
    if (!is_watched())
        unsetenv("GCOV_PREFIX");
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    static int marked;
    cpu_set_t cpus;
    if (!__atomic_exchange_n(&marked, 1, __ATOMIC_RELAXED) && !sched_getaffinity(0, sizeof cpus, &cpus))
        mark(CPU_COUNT(&cpus));
    create *next = __interceptor_pthread_create;
    if (!next)
        next = (create *)dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attributes, run, argument);
}
