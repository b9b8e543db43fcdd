"""Prints how many multiprocessors each group of this GPU has, for `clusters_that_fit` in grid.h.

The blocks of a cluster lie in one group, so multiprocessors that ever share one belong together.
"""

import torch

CLUSTER, CLUSTERS = 3, 1 << 16
SOURCE = f"""
extern "C" __global__ void __cluster_dims__({CLUSTER}, 1, 1) locate(int* places) {{
  asm volatile("mov.u32 %0, %%smid;" : "=r"(places[blockIdx.x]));
  __nanosleep(1000 + blockIdx.x % 997);
}}
"""


def main() -> None:
    places = torch.empty(CLUSTERS, CLUSTER, dtype=torch.int32, device="cuda")
    locate = torch.cuda._compile_kernel(SOURCE, "locate")
    locate(grid=(places.numel(), 1, 1), block=(1, 1, 1), args=[places])
    groups: list[set[int]] = []
    for cluster in map(set, places.unique(dim=0).tolist()):
        apart = [x for x in groups if not x & cluster]
        groups = [*apart, cluster.union(*(x for x in groups if x & cluster))]
    sizes = sorted(map(len, groups))
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    print(f"Groups of {sizes}, and {sms - sum(sizes)} of {sms} multiprocessors in none")


if __name__ == "__main__":
    main()
