# SPDX-License-Identifier: MIT
"""SmolLM2-135M decoding one token, as `qx torch profile` and `qx torch compare` take it. It needs transformers.

Run as a script, it generates text with the swaps that `qx torch compare examples/smollm2.py --apply` has stored.
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The three laws of motion say that"


class Model(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.prompt = AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
        self.cache = None

    def forward(self, token):
        if self.cache is None:  # the first call, by which time the model is on its device
            self.cache = self.model(self.prompt.to(token.device)).cache
        logits = self.model(token, cache=self.cache).logits
        self.cache.crop(-1)  # each call starts from the same state
        return logits


def get_init_inputs():
    return [NAME]


def get_inputs():
    return [torch.tensor([[260]])]


if __name__ == "__main__":
    import qx.torch

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = qx.torch.apply(AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32), ".")
    tokens = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=48, do_sample=False)
    print(tokenizer.decode(tokens[0]))
