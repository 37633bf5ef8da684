// Calls rmm.cu for each task of cases.py. The course's own copy is always used.
#include "rmm.cu"
#include <cudagrader.h>

CUDAGRADER_EXPECT(void, rmm, (const int* a, const int* b, int* c, int m, int n, int k));

namespace cudagrader {

Array<int> rmm_task(Array<const int> a, Array<const int> b) {
    auto c = host_array<int>({a.shape[0] / 2, b.shape[1] / 2});
    student::rmm(a.data, b.data, c.data, a.shape[0], a.shape[1], b.shape[1]);
    return c;
}
CUDAGRADER_TASK("rmm", rmm_task);

}  // namespace cudagrader
