"""Tiny checkpoints, and what vLLM and transformers make of them."""

import gc
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import sievemm.torch
import torch
import transformers
from random_checkpoint import write_checkpoint
from safetensors.torch import load_file, save_file
from vllm import LLM, SamplingParams
from vllm.distributed import cleanup_dist_env_and_memory

ON_GPU = torch.cuda.is_available()
DTYPE = "bfloat16" if ON_GPU else "float32"
PROMPT = [5, 200, 17, 99, 3, 141, 60, 8, 250, 31, 77, 12]
SIZES = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4, "num_key_value_heads": 2}
SIZES |= {
    "vocab_size": 256,
    "num_hidden_layers": 2,
    "max_position_embeddings": 128,
    "bos_token_id": 0,
    "eos_token_id": 1,
}


def config_of(kind="llama", **changes):
    return transformers.AutoConfig.for_model(kind, **SIZES | changes)


def quantised(folder, kind, **changes):
    torch.manual_seed(0)
    return write_checkpoint(folder / "model", kind, config_of(architectures=["LlamaForCausalLM"], **changes))


def pruned(folder, kind="llama", amount=("--pattern", "2:4"), **changes):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config_of(kind, initializer_range=0.05, **changes))
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.2)
    model.bfloat16().save_pretrained(folder / "dense")
    return command("prune", folder / "dense", "--score", "magnitude", *amount)


def command(name, source, *options):
    result = source.with_name(name)
    program = Path(sievemm.__file__).with_name("bin") / "sievemm"
    subprocess.run([program, name, source, "-o", result, *options], check=True, stdout=subprocess.DEVNULL)
    return result


def rewrite(folder, change=lambda tensors: tensors, **settings):
    """As one file."""
    tensors = {}
    for file in folder.glob("model*.safetensors*"):
        tensors |= {name: one.clone() for name, one in load_file(file).items()} if file.suffix != ".json" else {}
        file.unlink()
    save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | settings))
    return folder


@contextmanager
def engine(folder, **options):
    defaults = {"dtype": DTYPE, "enforce_eager": True, "skip_tokenizer_init": True, "max_model_len": 64}
    defaults |= {"max_num_seqs": 2, "max_num_batched_tokens": 64, "max_logprobs": -1}
    defaults |= {"kv_cache_memory_bytes": 1 << 24, "gpu_memory_utilization": 0.02}
    try:
        yield (llm := LLM(str(folder), **defaults | options))
        llm.llm_engine.engine_core.shutdown()
    finally:
        cleanup_dist_env_and_memory()
        gc.collect()


def answer(llm, **options):
    """Four more tokens, each with the log-probabilities of all that it might have been."""
    sampling = SamplingParams(temperature=0, max_tokens=4, logprobs=256, ignore_eos=True, detokenize=False)
    [reply] = llm.generate({"prompt_token_ids": PROMPT}, sampling, use_tqdm=False, **options)[0].outputs
    return list(reply.token_ids), [[step[token].logprob for token in range(256)] for step in reply.logprobs]


def answer_of_a_new_process(folder, **options):
    done = subprocess.run([sys.executable, __file__, folder, json.dumps(options)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    return json.loads((folder / "answer.txt").read_text()), done.stdout + done.stderr


def reference(folder):
    return sievemm.torch.from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def assert_agrees(found, model, tolerance=1e-4):
    """`tolerance` is a share of the log-probabilities' spread."""
    tokens, logprobs = found
    expected = model(torch.tensor([PROMPT + tokens[:-1]])).logits[0, -len(tokens) :].log_softmax(-1)
    error = (torch.tensor(logprobs) - expected).square().mean().sqrt() / expected.std()
    assert error < tolerance + 0.03 * ON_GPU


def modules_of(llm):
    return llm.apply_model(lambda model: dict(model.named_modules()))[0]


def products_of(llm):
    """Those of each linear layer that sievemm runs."""
    methods = {name: getattr(module, "quant_method", None) for name, module in modules_of(llm).items()}
    return {name: method.products for name, method in methods.items() if hasattr(method, "products")}


if __name__ == "__main__":
    with engine(sys.argv[1], **json.loads(sys.argv[2])) as started:
        Path(sys.argv[1], "answer.txt").write_text(json.dumps(answer(started)))
