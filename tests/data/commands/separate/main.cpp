#include <cuda_runtime_api.h>

#include <cstdio>

int total(const cudaDeviceProp& gpu);

int main() {
    cudaDeviceProp gpu;
    cudaGetDeviceProperties(&gpu, 0);
    std::printf("total %d at %d MHz\n", total(gpu), gpu.clockRate / 1000);
}
