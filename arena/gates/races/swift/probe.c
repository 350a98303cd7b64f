// The probe of the Swift lanes. LD_PRELOAD loads it into every process of a run.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// These exist only in a program that was built with ThreadSanitizer.
__attribute__((weak)) void __tsan_acquire(void *address);
__attribute__((weak)) void __tsan_release(void *address);

// Append `text` to the file NAME.PID in the run's folder.
static void record(const char *name, const char *text) {
    const char *folder = getenv("ARENA_RACE_RUN");
    if (!folder) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%d", folder, name, getpid());
    FILE *file = fopen(path, "a");
    if (!file) return;
    fputs(text, file);
    fclose(file);
}

// A coverage profile can be read only beside the program that wrote it.
__attribute__((constructor)) static void record_program(void) {
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) return;
    record("programs", program);
    record("programs", "\n");
    if (__tsan_acquire) record("sanitized", "");
}

// The runtime reports a leaked continuation here. It prints to stderr, which a command may discard.
void swift_reportError(uint32_t flags, const char *message) {
    record("errors", message);
    void (*original)(uint32_t, const char *) = dlsym(RTLD_NEXT, "swift_reportError");
    original(flags, message);
}

// Under contention `Synchronization.Mutex` calls into its library, where ThreadSanitizer sees nothing, and so
// takes every guarded access for a race. These functions stand in for those, and tell it of the order.
#define SWIFT_METHOD __attribute__((swiftcall))
#define SELF __attribute__((swift_context)) void *self
#define LOCK "$s15Synchronization12_MutexHandleV9_lockSlowyys6UInt32VF"
#define TRY_LOCK "$s15Synchronization12_MutexHandleV12_tryLockSlowSbyF"
#define UNLOCK "$s15Synchronization12_MutexHandleV11_unlockSlowyyF"

SWIFT_METHOD void lock(uint32_t thread, SELF) __asm__(LOCK);
SWIFT_METHOD void lock(uint32_t thread, SELF) {
    ((__typeof__(&lock))dlsym(RTLD_NEXT, LOCK))(thread, self);
    if (__tsan_acquire) __tsan_acquire(self);
}

SWIFT_METHOD bool try_lock(SELF) __asm__(TRY_LOCK);
SWIFT_METHOD bool try_lock(SELF) {
    bool is_locked = ((__typeof__(&try_lock))dlsym(RTLD_NEXT, TRY_LOCK))(self);
    if (is_locked && __tsan_acquire) __tsan_acquire(self);
    return is_locked;
}

SWIFT_METHOD void unlock(SELF) __asm__(UNLOCK);
SWIFT_METHOD void unlock(SELF) {
    if (__tsan_release) __tsan_release(self);
    ((__typeof__(&unlock))dlsym(RTLD_NEXT, UNLOCK))(self);
}
