// loses: window:constant_weights window:traffic
// A __device__ array lies in global memory, even if it is given its values where it is declared.

__device__ int weights[5][5] = {
    {1, 2, 5, 3, 1},
    {4, 8, 20, 12, 4},
    {6, 12, 30, 18, 6},
    {4, 8, 20, 12, 4},
    {1, 2, 5, 3, 1},
};
constexpr int TILE = 16, HALO = 2, SIDE = TILE + 2 * HALO;

__global__ void window_kernel(const int* image, int* out, int height, int width) {
    __shared__ int tile[SIDE][SIDE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int left = blockIdx.x * TILE - HALO, top = blockIdx.y * TILE - HALO;
    for (int k = ty * TILE + tx; k < SIDE * SIDE; k += TILE * TILE) {
        int y = top + k / SIDE, x = left + k % SIDE;
        bool inside = 0 <= y && y < height && 0 <= x && x < width;
        tile[k / SIDE][k % SIDE] = inside ? image[y * width + x] : 0;
    }
    __syncthreads();
    int total = 0;
    for (int i = 0; i < 5; i++)
        for (int j = 0; j < 5; j++) total += weights[i][j] * tile[ty + i][tx + j];
    out[(top + HALO + ty) * width + left + HALO + tx] = total;
}

void window(const int* image, int* out, int height, int width) {
    window_kernel<<<dim3(width / TILE, height / TILE), dim3(TILE, TILE)>>>(image, out, height, width);
}
