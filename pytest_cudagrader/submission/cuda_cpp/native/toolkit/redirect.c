/* Preloaded into a command's processes, so that the usual paths of a CUDA toolkit lead to ours.
 *
 * Makefiles, scripts and CMake files name /usr/local/cuda outright. A toolkit that really is there
 * must not be used either: its libcudart would look for a real GPU.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

/* libc's own declarations are left out, since these functions all get one signature. */
char *getenv(const char *);
int snprintf(char *, size_t, const char *, ...);

enum { LONGEST_PATH = 4096 };
static const char *home;

/* A build may clear its own environment later. */
__attribute__((constructor)) static void find_home(void) {
    const char *given = getenv("CUDAGRADER_TOOLKIT");
    home = given ? strdup(given) : 0;
}

static const char *after(const char *path, const char *start) {
    return strncmp(path, start, strlen(start)) ? 0 : path + strlen(start);
}

/* The rest of a path after the folder of a toolkit, or null. The samples and extras stay where they are. */
static const char *within_toolkit(const char *path) {
    if (!strcmp(path, "/usr/bin/nvcc") || !strcmp(path, "/usr/bin/nvidia-smi")) return path + strlen("/usr");
    const char *rest = after(path, "/usr/local/cuda") ?: after(path, "/opt/cuda");
    if (rest && *rest == '-') rest += strspn(rest, "-.0123456789");
    return !rest || (*rest && *rest != '/') || after(rest, "/samples") || after(rest, "/extras") ? 0 : rest;
}

static long redirected(long word, char *room) {
    const char *path = (const char *)word, *rest = home && path && *path == '/' ? within_toolkit(path) : 0;
    /* "/." makes the toolkit's own folder a folder to lstat too, and no link. */
    return rest && snprintf(room, LONGEST_PATH, "%s%s", home, *rest ? rest : "/.") < LONGEST_PATH ? (long)room : word;
}

/* Defines a function whose argument `path` is a path. None of these has more than six arguments. */
#define REDIRECT(name, path) \
    long name(long a, long b, long c, long d, long e, long f) { \
        static long (*next)(long, ...); \
        char room[LONGEST_PATH]; \
        path = redirected(path, room); \
        return (next ?: (next = dlsym(RTLD_NEXT, #name)))(a, b, c, d, e, f); \
    }
#define WITH_64(name, path) REDIRECT(name, path) REDIRECT(name##64, path)

WITH_64(open, a) WITH_64(fopen, a) WITH_64(stat, a) WITH_64(lstat, a)
WITH_64(openat, b) WITH_64(fstatat, b) WITH_64(__xstat, b) WITH_64(__lxstat, b) WITH_64(__fxstatat, c)
REDIRECT(__open_2, a) REDIRECT(__open64_2, a) REDIRECT(opendir, a) REDIRECT(statx, b)
REDIRECT(access, a) REDIRECT(eaccess, a) REDIRECT(euidaccess, a) REDIRECT(faccessat, b)
REDIRECT(readlink, a) REDIRECT(realpath, a) REDIRECT(__realpath_chk, a)
REDIRECT(execve, a) REDIRECT(execv, a) REDIRECT(execvp, a) REDIRECT(posix_spawn, b) REDIRECT(posix_spawnp, b)
