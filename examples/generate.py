"""Prunes a language model, saves it packed, loads it again, and lets it write."""

import argparse

import sievemm.torch
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", help="the folder for the packed checkpoint")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name on the Hub")
parser.add_argument("--sparsity", type=float, default=0.3)
parser.add_argument("--prompt", default="The capital of France is")
arguments = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(arguments.model)
model = AutoModelForCausalLM.from_pretrained(arguments.model)
prompt = tokenizer(arguments.prompt, return_tensors="pt")

# Wanda's score needs to see the model at work. Text of your own kind does better than this, which it writes itself.
torch.manual_seed(0)
texts = model.generate(**prompt, do_sample=True, min_new_tokens=96, max_new_tokens=96, num_return_sequences=8)
sievemm.torch.prune(model, arguments.sparsity, calibration=[texts])

print(sievemm.torch.sparsify(model))
model.save_pretrained(arguments.output)
tokenizer.save_pretrained(arguments.output)

model = sievemm.torch.from_pretrained(arguments.output, device_map="cuda" if torch.cuda.is_available() else "cpu")
print(tokenizer.decode(model.generate(**prompt.to(model.device), max_new_tokens=16, do_sample=False)[0]))
