// Replaces the body of a function that did not compile. omissions.py puts it there.
#pragma once

#ifdef __CUDA_ARCH__
// The comment stays in the PTX, where device_code.py finds the kernels that can reach it.
#define CUDAGRADER_OMITTED(number) asm volatile("// cudagrader_omitted_" #number ::: "memory"); __trap();
#else
#define CUDAGRADER_OMITTED(number) cudagraderUnbuilt("cudagrader_omitted_" #number);
#endif

#ifdef __cplusplus
extern "C"
#endif
#ifdef __CUDACC__
__attribute__((host)) __attribute__((device))
#endif
__attribute__((noreturn)) void cudagraderUnbuilt(const char* name);
