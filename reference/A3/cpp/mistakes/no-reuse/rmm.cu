// loses: loads traffic speed
// Right and coalesced, but every thread loads its own rows and columns.

__global__ void rmm_kernel(const int* a, const int* b, int* c, int m, int n, int k) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= m / 2 || column >= k / 2) return;
    int total = 0;
    for (int i = 2 * row; i < 2 * row + 2; i++)
        for (int j = 2 * column; j < 2 * column + 2; j++)
            for (int step = 0; step < n; step++) total += a[i * n + step] * b[step * k + j];
    c[row * (k / 2) + column] = total;
}

void rmm(const int* a, const int* b, int* c, int m, int n, int k) {
    int rows = m / 2, columns = k / 2;
    int *device_a, *device_b, *device_c;
    cudaMalloc(&device_a, m * n * sizeof(int));
    cudaMalloc(&device_b, n * k * sizeof(int));
    cudaMalloc(&device_c, rows * columns * sizeof(int));
    cudaMemcpy(device_a, a, m * n * sizeof(int), cudaMemcpyHostToDevice);
    cudaMemcpy(device_b, b, n * k * sizeof(int), cudaMemcpyHostToDevice);
    dim3 grid((columns + 31) / 32, (rows + 7) / 8), block(32, 8);
    rmm_kernel<<<grid, block>>>(device_a, device_b, device_c, m, n, k);
    cudaMemcpy(c, device_c, rows * columns * sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(device_a);
    cudaFree(device_b);
    cudaFree(device_c);
}
