// Copies with every cudaMemcpyKind between every two memories: the code, and the value that arrives.
#include <cstdio>

__device__ int symbol;

int main() {
    const char* memories[] = {"pageable", "pinned", "device"};
    int plain[2], *from[3] = {plain}, *to[3] = {plain + 1}, seven = 7, zero = 0, arrived;
    cudaMallocHost(&from[1], 4), cudaMallocHost(&to[1], 4), cudaMalloc(&from[2], 4), cudaMalloc(&to[2], 4);
    cudaMemcpyToSymbol(symbol, &seven, 4);
    for (int* source : from) cudaMemcpy(source, &seven, 4, cudaMemcpyDefault);
    for (int number = 0; number < 5; number++) {
        auto kind = cudaMemcpyKind(number);
        for (int s = 0; s < 3; s++)
            for (int t = 0; t < 3; t++) {
                if (!s && !t && number % 4) continue;  // This could crash the host.
                cudaMemcpy(to[t], &zero, 4, cudaMemcpyDefault);
                int code = cudaMemcpy(to[t], from[s], 4, kind);
                cudaMemcpy(&arrived, to[t], 4, cudaMemcpyDefault);
                printf("kind %d, %s to %s: %d, %d\n", kind, memories[s], memories[t], code, arrived);
            }
        for (int m = 0; m < 3; m++) {
            int there = cudaMemcpyToSymbol(symbol, from[m], 4, 0, kind);
            int back = cudaMemcpyFromSymbol(to[m], symbol, 4, 0, kind);
            printf("kind %d, symbol and %s: %d, %d\n", kind, memories[m], there, back);
        }
    }
}
