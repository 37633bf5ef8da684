// Messages behind volatile flags. The argument names the scene.
#include <cstdio>
#include <cstring>

__device__ volatile int ready, arrived;
__device__ int message;

template <bool writer_fences, bool reader_fences>
__global__ void hand_over(int* out) {
    if (threadIdx.x == 32) {
        message = 5;
        if (writer_fences) __threadfence();
        ready = 1;
    } else if (threadIdx.x == 0) {
        while (!ready) {}
        if (reader_fences) __threadfence();
        *out = message;
        if (writer_fences && reader_fences) ready = 0;
    }
}

// Each block adds to the sum of the one before it.
template <bool fences>
__global__ void chain(volatile int* sums, volatile int* flags, int* out) {
    int b = blockIdx.x, before = 0;
    if (threadIdx.x) return;
    if (b) {
        while (flags[b - 1] == 0) {}
        before = sums[b - 1];
    }
    sums[b] = before + 1;
    if (fences) __threadfence();
    flags[b] = 1;
    if (b == gridDim.x - 1) *out = before + 1;
}

// The flag is the message, so it needs no fence.
__global__ void chain_in_one_word(volatile int* sums, int* out) {
    int b = blockIdx.x, before = 0;
    if (b) while ((before = sums[b - 1]) == 0) {}
    sums[b] = before + 1;
    if (b == gridDim.x - 1) *out = before + 1;
}

// Warps count themselves in with an atomic, and wait with a volatile load.
__global__ void meet(int* slots, int* out) {
    if (threadIdx.x % 32) return;
    slots[threadIdx.x / 32] = 5;
    __threadfence();
    atomicAdd((int*)&arrived, 1);
    while (arrived < 2) {}
    __threadfence();
    if (threadIdx.x == 0) *out = slots[1];
}

// A fence and a flag elsewhere do not put a warp's volatile data in order.
__global__ void largest(int* out) {
    __shared__ volatile int s[64];
    int t = threadIdx.x;
    s[t] = s[t + 32] = t;
    __syncthreads();
    for (int step = 16; step; step /= 2)
        if (s[t + step] > s[t]) s[t] = s[t + step];
    __threadfence();
    if (t == 0) ready = 1;
    while (!ready) {}
    if (t == 0) *out = s[0];
}

int main(int, char** arguments) {
    auto is = [&](const char* name) { return !strcmp(arguments[1], name); };
    int *memory, got;
    cudaMalloc(&memory, 32 * sizeof(int));
    cudaMemset(memory, 0, 32 * sizeof(int));
    if (is("fenced")) hand_over<true, true><<<1, 64>>>(memory);
    if (is("unfenced")) hand_over<false, false><<<1, 64>>>(memory);
    if (is("writer_unfenced")) hand_over<false, true><<<1, 64>>>(memory);
    if (is("reader_unfenced")) hand_over<true, false><<<1, 64>>>(memory);
    if (is("chain")) chain<true><<<5, 32>>>(memory + 8, memory + 16, memory);
    if (is("chain_unfenced")) chain<false><<<5, 32>>>(memory + 8, memory + 16, memory);
    if (is("one_word")) chain_in_one_word<<<5, 1>>>(memory + 8, memory);
    if (is("meet")) meet<<<1, 64>>>(memory + 8, memory);
    if (is("largest")) largest<<<1, 32>>>(memory);
    cudaMemcpy(&got, memory, sizeof got, cudaMemcpyDeviceToHost);
    printf("%d\n", got);
}
