"""The plug-in for vLLM, which finds `register` through the entry point vllm.general_plugins.

    vllm serve PACKED_FOLDER
    vllm serve ANY_FOLDER --quantization sievemm

config.py gives each layer its method. loader.py hands the model a stand-in for each matrix of the checkpoint, shards.py
finds the part of it that vLLM means for this rank, and method.py packs that. For experts, expert_shards.py and
experts.py do the same, unless expert_choice.py leaves them to vLLM.
"""


def register() -> None:
    from vllm.model_executor.layers.quantization import register_quantization_config

    from .config import METHOD, SievemmConfig

    register_quantization_config(METHOD)(SievemmConfig)
