// A3: Reducing Matrix Multiplication. README.md has the task.

// Computes elements of c, which is (m/2) x (k/2), from a (m x n) and b (n x k).
__global__ void rmm_kernel(const int* a, const int* b, int* c, int m, int n, int k) {
}

// Fills c with the sums of the 2 x 2 squares of a times b. All three arrays are on the host.
void rmm(const int* a, const int* b, int* c, int m, int n, int k) {
    // 1. Allocate a, b and c on the device, and copy a and b there.
    // 2. Choose a block, and a grid that covers c.
    // 3. Launch rmm_kernel.
    // 4. Copy c back, and free the device's arrays.
}
