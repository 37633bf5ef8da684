// Host memory beside queued work, and times of transfers. The first argument picks a program.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <thread>
#include <unistd.h>
#include <vector>

constexpr int SLICE = 250, BYTES = SLICE * sizeof(int);
int *pinned, *device;
__device__ int counter = 7;
__global__ void add_one(int* a) { a[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
__global__ void count() { counter++; }
__global__ void take(int mib) { void* taken = malloc(mib << 20); printf("%d\n", taken != nullptr); free(taken); }
__global__ void greet() { printf("hello\n"); }

// Each thread has its own stream and its own slice of one buffer, so neighbours share pages.
void threads(int each) {
    std::vector<std::thread> all;
    int wrong[4] = {};
    for (int t = 0; t < 4; t++)
        all.emplace_back([&, t] {
            int *mine = pinned + t * each, *there = device + t * each;
            for (int round = 0; round < 100; round++) {
                for (int i = 0; i < 200 * each; i++) ((volatile int*)mine)[i % each] = round;
                cudaMemcpyAsync(there, mine, each * sizeof(int), cudaMemcpyHostToDevice, cudaStreamPerThread);
                cudaMemcpyAsync(mine, there, each * sizeof(int), cudaMemcpyDeviceToHost, cudaStreamPerThread);
                cudaStreamSynchronize(cudaStreamPerThread);
                wrong[t] += each - std::count(mine, mine + each, round);
            }
        });
    for (auto& thread : all) thread.join();
    printf("%d wrong\n", wrong[0] + wrong[1] + wrong[2] + wrong[3]);
}

// Reads each slice from a pipe while the uploads of earlier ones are queued.
void pipeline() {
    int ends[2], total = 0;
    std::vector<int> ones(SLICE, 1);
    if (pipe(ends)) return;
    for (int k = 0; k < 12; k++) {
        if (write(ends[1], ones.data(), BYTES) == BYTES) total += read(ends[0], pinned + k * SLICE, BYTES);
        cudaMemcpyAsync(device + k * SLICE, pinned + k * SLICE, BYTES, cudaMemcpyHostToDevice);
    }
    printf("%d bytes\n", total);
}

template <class Work> float microseconds(Work work) {
    cudaEvent_t start, stop;
    float taken;
    work();  // The first launch also loads the kernel.
    cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start);
    work();
    cudaEventRecord(stop), cudaEventSynchronize(stop), cudaEventElapsedTime(&taken, start, stop);
    return 1000 * taken;
}

int main(int, char** arguments) {
    auto is = [&](const char* name) { return !strcmp(arguments[1], name); };
    int value = 0;
    cudaMallocHost(&pinned, 4 << 20), cudaMalloc(&device, 8 << 20);
    if (is("small_slices")) threads(SLICE);
    if (is("large_slices")) threads(10 * SLICE);
    if (is("pipeline")) pipeline();
    if (is("changed")) cudaMemcpyAsync(device, pinned, BYTES, cudaMemcpyHostToDevice), pinned[1] = 1;
    if (is("pitched")) printf("%f\n", microseconds([] { cudaMemcpy2D(device, 4096, pinned, 4000, 4000, 1000, cudaMemcpyHostToDevice); }));
    if (is("mapped")) printf("%f\n", microseconds([] { add_one<<<1024, 256>>>(pinned); }));
    if (is("raised_heap")) cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20);
    if (is("heap") || is("raised_heap")) take<<<1, 1>>>(7), take<<<1, 1>>>(7), take<<<1, 1>>>(8), cudaDeviceSynchronize();
    if (is("printf")) greet<<<1, 1>>>();
    if (is("reset")) count<<<1, 1>>>(), cudaDeviceReset(), cudaMemcpyFromSymbol(&value, counter, 4), printf("%d\n", value);
    if (is("callback")) cudaLaunchHostFunc(0, [](void*) { printf("%d\n", cudaMalloc(&device, 4)); }, 0), cudaDeviceSynchronize();
    if (is("default_stream")) {
        cudaStream_t stream;
        cudaStreamCreate(&stream), cudaMemset(device, 0, BYTES), cudaDeviceSynchronize();
        add_one<<<1, 32>>>(device), add_one<<<1, 32, 0, stream>>>(device);
    }
}
