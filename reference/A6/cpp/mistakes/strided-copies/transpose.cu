// loses: coalescing
// Pitched copies move one column at a time, and the kernel only copies their result.

__global__ void copy_kernel(const float* source, float* target, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) target[i] = source[i];
}

void transpose(const float* matrix, float* out, int rows, int columns) {
    float* turned;
    int n = rows * columns;
    size_t item = sizeof(float);
    cudaMalloc(&turned, n * item);
    for (int j = 0; j < columns; j++)
        cudaMemcpy2D(turned + j * rows, item, matrix + j, columns * item, item, rows, cudaMemcpyDeviceToDevice);
    copy_kernel<<<(n + 255) / 256, 256>>>(turned, out, n);
    cudaFree(turned);
}
