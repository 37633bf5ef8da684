/* NVIDIA's header, and the names that CUDA 13 dropped from it. */
#pragma once
#include "nvidia/cuda_runtime_api.h"
#ifdef __cplusplus
#include "cudagrader_older.h"
#endif
