"""A platform plug-in that lets vLLM's CUDA wheel run on a CPU, with cpu_operators.py."""

from vllm.platforms import CpuArchEnum
from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def get_cpu_architecture(cls):
        return CpuArchEnum.OTHER  # on x86, vLLM asks for Triton

    @classmethod
    def check_and_update_config(cls, vllm_config):
        """Compiles piece by piece and with a cache, as on a GPU."""
        mode = vllm_config.compilation_config.mode
        super().check_and_update_config(vllm_config)
        vllm_config.compilation_config.mode, vllm_config.compilation_config.compile_sizes = mode, []
