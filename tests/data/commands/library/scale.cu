__global__ void scale(float* values) { values[threadIdx.x] *= 2; }

extern "C" int scale_on_device(float* values, int threads) {
    scale<<<1, threads>>>(values);
    return cudaDeviceSynchronize();
}

extern "C" int use_two_gpus() { return cudaDeviceEnablePeerAccess(1, 0); }
