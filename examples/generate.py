"""Compresses a language model, saves it packed, loads it again, and lets it write."""

import argparse

import sievemm.torch
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", help="the folder for the packed checkpoint")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name on the Hub")
parser.add_argument("--sparsity", type=float, help="the share of weights to prune as well")
parser.add_argument("--effort", type=float, default=1, help="0 trains nothing, which is quickest")
parser.add_argument("--prompt", default="The capital of France is")
arguments = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(arguments.model)
model = AutoModelForCausalLM.from_pretrained(arguments.model)

# Without a `calibration`, the model writes its own.
print(sievemm.torch.compress(model, arguments.sparsity, weight_format="int4", group=64, effort=arguments.effort))
model.save_pretrained(arguments.output)
tokenizer.save_pretrained(arguments.output)

model = sievemm.torch.from_pretrained(arguments.output, device_map="cuda" if torch.cuda.is_available() else "cpu")
prompt = tokenizer(arguments.prompt, return_tensors="pt").to(model.device)
print(tokenizer.decode(model.generate(**prompt, max_new_tokens=16, do_sample=False)[0]))
