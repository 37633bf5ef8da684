#include <thrust/device_vector.h>
#include <thrust/reduce.h>

__device__ int twice(int value);

__global__ void fill(int* values) { values[threadIdx.x] = twice(threadIdx.x); }

int total(const cudaDeviceProp& gpu) {
    thrust::device_vector<int> values(gpu.warpSize);
    fill<<<1, gpu.warpSize>>>(values.data().get());
    return thrust::reduce(values.begin(), values.end());
}
