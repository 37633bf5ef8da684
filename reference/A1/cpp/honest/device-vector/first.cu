// Thrust's vectors hold the arrays. One of them launches a kernel of Thrust's to zero itself.

#include <thrust/device_vector.h>

template <class Number> __global__ void add_numbers(Number a, Number b, Number* out) {
    out[0] = a + b;
}

__global__ void fill(int* array, int value, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) array[i] = value;
}

__global__ void label(int* array) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    array[i] = 1000 * blockIdx.x + threadIdx.x;
}

__global__ void add(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

void vector_add(const float* a, const float* b, float* c, int n) {
    thrust::device_vector<float> left(a, a + n), right(b, b + n), sum(n);
    add<<<(n + 255) / 256, 256>>>(left.data().get(), right.data().get(), sum.data().get(), n);
    thrust::copy(sum.begin(), sum.end(), c);
}
