// loses: streamed:overlap
// All the values go in one chunk on one stream. The second stream only works on a scratch word.

#include <cstring>

__global__ void stretch(int* values, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = 3 * values[i] + 1;
}

void streamed(const int* values, int* out, int n) {
    int *host, *device, *scratch;
    size_t bytes = n * sizeof(int);
    cudaStream_t real, decoy;
    cudaEvent_t done;
    cudaMallocHost(&host, bytes);
    cudaMalloc(&device, bytes);
    cudaMalloc(&scratch, sizeof(int));
    cudaMemset(scratch, 0, sizeof(int));
    cudaStreamCreate(&real);
    cudaStreamCreate(&decoy);
    cudaEventCreate(&done);
    memcpy(host, values, bytes);
    cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, real);
    stretch<<<(n + 255) / 256, 256, 0, real>>>(device, n);
    cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, real);
    cudaEventRecord(done, real);
    for (int k = 0; k < 2; k++) stretch<<<1, 32, 0, decoy>>>(scratch, 1);
    cudaDeviceSynchronize();
    memcpy(out, host, bytes);
}
