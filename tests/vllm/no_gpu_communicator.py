"""What the ranks of `no_gpu.py` talk through. vLLM imports it by name, once it has a platform."""

from vllm.distributed.device_communicators.base_device_communicator import DeviceCommunicatorBase


class Communicator(DeviceCommunicatorBase):
    def all_reduce(self, x):
        """Leaves `x` alone, as CUDA's does and as the operator's schema promises."""
        return super().all_reduce(x.clone())
