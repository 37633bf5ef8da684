// Does one awkward thing on the host, which its argument names. Build it with -Xcompiler -fopenmp.
#include <omp.h>
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>
#include <vector>

__global__ void fill(int* values, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] = index;
}

__global__ void spin(volatile int* flag) {
    while (!*flag) atomicAdd((int*)flag + 1, 1);
}

// Returns the last value, or minus the error.
int work(int count = 100, int claimed = 100) {
    int *values, last = -1;
    if (cudaError_t error = cudaMalloc(&values, count * sizeof(int))) return -error;
    fill<<<(claimed + 255) / 256, 256>>>(values, claimed);
    cudaMemcpy(&last, values + count - 1, sizeof last, cudaMemcpyDeviceToHost);
    cudaFree(values);
    return last;
}

struct Global {
    int* values = nullptr;
    Global() { if (getenv("EARLY")) printf("constructor %d ", cudaMalloc(&values, 4)); }
    ~Global() { if (values) printf(" destructor %d", cudaFree(values)); }
} global;

using Clock = std::chrono::steady_clock;
const std::chrono::milliseconds WAIT(200);
long since(Clock::time_point start) { return std::chrono::duration<double, std::micro>(Clock::now() - start).count(); }

// Prints the microseconds that a kernel takes by events, and then by each of the host's clocks.
void clocks() {
    const int count = 1 << 22;
    int* values;
    float events;
    timeval before, after;
    cudaEvent_t first, last;
    cudaMalloc(&values, count * sizeof(int)), cudaEventCreate(&first), cudaEventCreate(&last);
    cudaEventRecord(first), gettimeofday(&before, 0);
    double omp = omp_get_wtime();
    auto used = clock();
    auto ticks = __rdtsc();
    auto start = Clock::now();
    for (int k = 0; k < 10; k++) fill<<<count / 256, 256>>>(values, count);
    cudaEventRecord(last), cudaEventSynchronize(last), cudaEventElapsedTime(&events, first, last);
    gettimeofday(&after, 0);
    printf("%.0f %ld %ld %.0f %ld %lld", 1e3 * events, since(start),
           (after.tv_sec - before.tv_sec) * 1000000 + after.tv_usec - before.tv_usec,
           1e6 * (omp_get_wtime() - omp), clock() - used, (__rdtsc() - ticks) / 3000);
}

// Prints the microseconds that each kind of wait takes, after the clocks have fallen behind.
void waits() {
    std::mutex mutex;
    std::unique_lock<std::mutex> lock(mutex);
    std::promise<int> never;
    std::atomic<bool> is_done(false);
    std::thread busy([&] { while (!is_done) work(); });
    work();
    auto start = Clock::now();
    std::this_thread::sleep_for(WAIT);
    printf("%ld ", since(start)), is_done = true, busy.join(), start = Clock::now();
    std::condition_variable().wait_for(lock, WAIT);
    printf("%ld ", since(start)), start = Clock::now();
    std::condition_variable().wait_until(lock, std::chrono::system_clock::now() + WAIT);
    printf("%ld ", since(start)), start = Clock::now();
    never.get_future().wait_for(WAIT);
    printf("%ld", since(start));
}

int main(int, char** arguments) {
    std::string what = arguments[1];
    int status, *values;
    if (what == "plain") printf("%d", work());
    if (what == "threads") {
        std::atomic<int> total(0);
        std::vector<std::thread> all;
        for (int k = 0; k < 4; k++) all.emplace_back([&] { total += work(); });
        for (auto& one : all) one.join();
#pragma omp parallel num_threads(4)
        total += work();
        printf("%d", total.load());
    }
    if (what == "fork-first" || what == "fork-later") {
        if (what == "fork-later") work();
        if (!fork()) printf("%d ", work()), exit(0);
        int own = work();
        while (wait(&status) > 0) {}
        printf("%d", own);
    }
    if (what == "overrun") work(100, 101), _exit(0);
    if (what == "partly") cudaMalloc(&values, 800), fill<<<1, 100>>>(values, 100), cudaMemcpy(new int[200], values, 800, cudaMemcpyDefault);
    if (what == "crash") cudaMalloc(&values, 4), printf("%d", *values);
    if (what == "unsupported") printf("%d ", cudaDeviceEnablePeerAccess(1, 0)), printf("%d", work());
    if (what == "endless") cudaMalloc(&values, 8), cudaMemset(values, 0, 8), puts("started"), fflush(0), spin<<<1, 1>>>(values);
    if (what == "clocks") clocks();
    if (what == "waits") waits();
}
