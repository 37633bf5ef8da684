// A program that is known to be correct. It exits with 0 if its kernel gives the right answer.
__global__ void twice(int* values) { values[threadIdx.x] = 2 * threadIdx.x; }

int main() {
    int host[32], *device;
    cudaMalloc(&device, sizeof host);
    twice<<<1, 32>>>(device);
    cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
    return host[21] != 42;
}
