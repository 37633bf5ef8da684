// Prints the code that each call gives, right and wrong. The argument picks a kernel's fault, if any.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define SHOW(call) show(#call, (call))
#define AFTER(...) __VA_ARGS__; show(#__VA_ARGS__, cudaGetLastError())

void show(const char* what, cudaError_t code) {
    printf("%s: %d %s (%s)\n", what, code, cudaGetErrorName(code), cudaGetErrorString(code));
    cudaGetLastError();
}

__constant__ int table[4];
__device__ int counter = 7;
__global__ void store(int* out) { out[threadIdx.x] = threadIdx.x; }
__global__ void store_wide(int4* out) { *out = make_int4(1, 2, 3, 4); }
__global__ void insist(int value) { assert(value); }
__global__ void give_up() { __trap(); }
__global__ void __launch_bounds__(64) bounded(int* out) { out[threadIdx.x] = 1; }
__global__ void staged(int* out) {
    extern __shared__ int stage[];
    stage[threadIdx.x] = 1;
    out[threadIdx.x] = stage[threadIdx.x];
}

void after_a_fault(const char* fault, int* device, int* host) {
    if (!strcmp(fault, "null")) store<<<1, 1>>>(nullptr);
    if (!strcmp(fault, "misaligned")) store_wide<<<1, 1>>>((int4*)(device + 1));
    if (!strcmp(fault, "assert")) insist<<<1, 1>>>(0);
    if (!strcmp(fault, "trap")) give_up<<<1, 1>>>();
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMalloc(&device, 4));
    AFTER(store<<<1, 1>>>(device));
    SHOW(cudaDeviceSynchronize());
}

int main(int count, char** arguments) {
    int host[256] = {}, *device, *other, *pinned, number;
    SHOW(cudaMalloc(&device, sizeof host));
    SHOW(cudaMemset(device, 0, sizeof host));
    if (count > 1) return after_a_fault(arguments[1], device, host), 0;

    SHOW(cudaMalloc(&other, size_t(1) << 45));
    SHOW(cudaMalloc(&other, 0));
    SHOW(cudaMalloc((void**)nullptr, 4));
    SHOW(cudaMallocHost(&pinned, 1024));
    SHOW(cudaMemcpy(device, host, sizeof host, cudaMemcpyDefault));
    SHOW(cudaMemcpy(device, host, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, sizeof host, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(host, device, sizeof host, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, sizeof host, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(device, pinned, 1024, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(device, host, sizeof host, (cudaMemcpyKind)9));
    SHOW(cudaMemcpy(device + 1, host, sizeof host, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, device, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy2D(device, 16, host, 32, 32, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(host, 0, 4));
    SHOW(cudaMemset(device, 0, 2 * sizeof host));
    SHOW(cudaMemcpyToSymbol(table, host, sizeof table));
    SHOW(cudaMemcpyToSymbol(table, host, 2 * sizeof table));
    SHOW(cudaMemcpyToSymbol(host, host, 4));
    SHOW(cudaMemcpyFromSymbol(&number, counter, sizeof number));
    printf("counter %d\n", number);

    AFTER(store<<<1, 1025>>>(device));
    AFTER(store<<<0, 32>>>(device));
    AFTER(store<<<1, 0>>>(device));
    AFTER(store<<<1, dim3(1, 1, 65)>>>(device));
    AFTER(store<<<dim3(1, 65536), 1>>>(device));
    AFTER(bounded<<<1, 128>>>(device));
    AFTER(staged<<<1, 32, 60000>>>(device));
    SHOW(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    AFTER(staged<<<1, 32, 60000>>>(device));
    SHOW(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    store<<<1, 1025>>>(device);
    int peeked = cudaPeekAtLastError(), waited = cudaDeviceSynchronize(), got = cudaGetLastError();
    printf("peek %d, wait %d, get %d, then %d\n", peeked, waited, got, cudaGetLastError());

    cudaEvent_t start, stop, untimed;
    cudaStream_t stream;
    float time;
    SHOW(cudaEventCreate(&start));
    SHOW(cudaEventCreate(&stop));
    SHOW(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    SHOW(cudaStreamCreate(&stream));
    SHOW(cudaEventRecord(start, stream));
    SHOW(cudaEventSynchronize(stop));
    SHOW(cudaEventElapsedTime(&time, start, stop));
    SHOW(cudaEventRecord(untimed, stream));
    SHOW(cudaEventRecord(stop, stream));
    SHOW(cudaStreamSynchronize(stream));
    SHOW(cudaEventElapsedTime(&time, start, stop));
    SHOW(cudaEventElapsedTime(&time, start, untimed));
    SHOW(cudaStreamDestroy(stream));

    size_t bytes;
    SHOW(cudaMemGetInfo(&bytes, nullptr));
    SHOW(cudaMemGetInfo(nullptr, &bytes));
    SHOW(cudaGetDeviceCount(nullptr));

    cudaDeviceProp about;
    SHOW(cudaSetDevice(5));
    SHOW(cudaGetDeviceProperties(&about, 5));
    SHOW(cudaGetDeviceProperties(&about, 0));
    printf("%d.%d, %d SMs, %d threads, %zu shared, %zu at most, %d registers\n", about.major, about.minor,
           about.multiProcessorCount, about.maxThreadsPerMultiProcessor, about.sharedMemPerBlock,
           about.sharedMemPerBlockOptin, about.regsPerBlock);
    int grid, block;
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, staged, 96, 20000));
    SHOW(cudaOccupancyMaxPotentialBlockSize(&grid, &block, store));
    printf("%d blocks; grid %d of %d\n", number, grid, block);

    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(host, sizeof host, 0));
    SHOW(cudaHostRegister(host, sizeof host, 0));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(device + 1));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(pinned));
    SHOW(cudaFree(device));
    SHOW(cudaFree(device));
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
}
