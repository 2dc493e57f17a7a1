// The CUDA program of gpu_check.py. Under the range `check` it launches `scale` 100 times and `shift` 50 times.

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>

constexpr int BLOCKS = 4096, THREADS = 256;

template <typename T>
__global__ void scale(T *values, T factor) {
    values[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

__global__ void shift(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

int main() {
    float *values = nullptr, first = 0;
    cudaMalloc(&values, BLOCKS * THREADS * sizeof(float));
    nvtxRangePushA("check");
    cudaMemset(values, 0, BLOCKS * THREADS * sizeof(float));
    for (int round = 0; round < 100; round++) scale<<<BLOCKS, THREADS>>>(values, 2.0f);
    for (int round = 0; round < 50; round++) shift<<<BLOCKS, THREADS>>>(values);
    cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);
    nvtxRangePop();

    if (first == 50) return 0;
    std::fprintf(stderr, "the result is %g, not 50: %s\n", first, cudaGetErrorString(cudaGetLastError()));
    return 1;
}
