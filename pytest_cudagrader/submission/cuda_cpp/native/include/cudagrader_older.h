// Names that CUDA 13 dropped, and that courses written for CUDA 11 or 12 still use.
#pragma once
#include <cuda_runtime_api.h>

inline cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
inline cudaError_t cudaThreadExit() { return cudaDeviceReset(); }
inline cudaError_t cudaMemPrefetchAsync(const void*, size_t, int, cudaStream_t = 0) { return cudaSuccess; }
inline cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, int) { return cudaSuccess; }

struct cudagraderDeviceProp : cudaDeviceProp {
    int clockRate, memoryClockRate, deviceOverlap, computeMode, kernelExecTimeoutEnabled,
        singleToDoublePrecisionPerfRatio, cooperativeMultiDeviceLaunch, maxTexture1DLinear;
};

inline cudaError_t cudaGetDeviceProperties(cudagraderDeviceProp* all, int device) {
    *all = cudagraderDeviceProp();
    cudaError_t error = cudaGetDeviceProperties(static_cast<cudaDeviceProp*>(all), device);
    if (error) return error;
    cudaDeviceGetAttribute(&all->clockRate, cudaDevAttrClockRate, device);
    cudaDeviceGetAttribute(&all->memoryClockRate, cudaDevAttrMemoryClockRate, device);
    cudaDeviceGetAttribute(&all->singleToDoublePrecisionPerfRatio, cudaDevAttrSingleToDoublePrecisionPerfRatio, device);
    return cudaDeviceGetAttribute(&all->deviceOverlap, cudaDevAttrGpuOverlap, device);
}

#define cudaDeviceProp cudagraderDeviceProp
