/* A library for LD_PRELOAD that sends SIGKILL to its process at the Nth call that changes a file,
 * where N is the variable KILL_AT_CALL. A write is interrupted after half of its bytes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int is_final_call(void) {
    static atomic_int call_count;
    return ++call_count == atoi(getenv("KILL_AT_CALL"));
}

ssize_t write(int descriptor, const void *bytes, size_t size) {
    ssize_t (*original)(int, const void *, size_t) = dlsym(RTLD_NEXT, "write");
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && is_final_call()) {
        original(descriptor, bytes, size / 2);
        raise(SIGKILL);
    }
    return original(descriptor, bytes, size);
}

int rename(const char *source, const char *destination) {
    int (*original)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
    if (is_final_call()) raise(SIGKILL);
    return original(source, destination);
}
