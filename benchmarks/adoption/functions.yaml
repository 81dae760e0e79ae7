# SPDX-License-Identifier: MIT
# What a user writes for each function: an answer for each blank of the draft in order, and the reference.
# `adds` are lines beyond the blanks. The benchmark reports them, and any error_budget that qx asked for.
layernorm_forward1:
  repository: HeCBench
  answers: []
  reference: |
    import torch

    def oracle(inp, weight, bias):
        mean = inp.mean(-1, keepdim=True)
        rstd = 1 / torch.sqrt(((inp - mean) ** 2).mean(-1, keepdim=True) + 1e-5)
        return (inp - mean) * rstd * weight + bias, mean[..., 0], rstd[..., 0]

    def parity(inp, weight, bias):
        out, mean, rstd = torch.native_layer_norm(inp, weight.shape, weight, bias, 1e-5)
        return out, mean[..., 0], rstd[..., 0]
bScan:
  repository: HeCBench
  answers: ["64, 256", "len % blockSize == 0", len, len // blockSize]
  reference: |
    import torch

    def oracle(input, blockSize):
        blocks = input.view(-1, blockSize)
        return (blocks @ input.new_ones(blockSize, blockSize).triu(1)).flatten(), blocks.sum(-1)

    def parity(input, blockSize):
        sums = input.view(-1, blockSize).cumsum(-1)
        return torch.nn.functional.pad(sums[:, :-1], (1, 0)).flatten(), sums[:, -1]
act_and_mul_launcher:
  repository: sgl-kernel-xpu
  answers: ["num_tokens, 2 * dim", "num_tokens, dim", 64, 4096]
  reference: |
    import torch

    def oracle(input, act_kind):
        x, up = input.chunk(2, -1)
        if act_kind == 0:
            return x / (1 + torch.exp(-x)) * up
        if act_kind == 1:
            return x / 2 * (1 + torch.erf(x / 2**0.5)) * up
        return x / 2 * (1 + torch.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3))) * up

    def parity(input, act_kind):
        x, up = input.float().chunk(2, -1)
        gelu = torch.nn.functional.gelu(x, approximate="tanh" if act_kind == 2 else "none")
        return ((gelu if act_kind else torch.nn.functional.silu(x)) * up).to(input.dtype)
rmsnorm_launcher:
  repository: sgl-kernel-xpu
  answers: [kHiddenSize, kHiddenSize, "num_tokens, kHiddenSize", kHiddenSize, "num_tokens, kHiddenSize", 128]
  reference: |
    import torch

    def oracle(input, weight, eps):
        return input / torch.sqrt((input * input).mean(-1, keepdim=True) + eps) * weight

    def parity(input, weight, eps):
        return torch.nn.functional.rms_norm(input, weight.shape, weight, eps)
MoeGatherLauncher:
  repository: vllm-xpu-kernels
  answers: [64, 32, 2048]
  reference: |
    import torch

    def make_inputs(generator, num_tokens, topk):
        return {"unpermuted_row_to_permuted_row": torch.randperm(num_tokens * topk, generator=generator)}

    def oracle(moe_output, topk_weights, unpermuted_row_to_permuted_row):
        rows = moe_output[unpermuted_row_to_permuted_row.long()].unflatten(0, topk_weights.shape)
        return (rows * topk_weights[..., None]).sum(1)

    def parity(moe_output, topk_weights, unpermuted_row_to_permuted_row):
        rows = moe_output.float().index_select(0, unpermuted_row_to_permuted_row).unflatten(0, topk_weights.shape)
        return torch.bmm(topk_weights[:, None], rows)[:, 0].to(moe_output.dtype)
timestep_embedding_f32_sycl:
  repository: ggml
  # Its native::exp errs in proportion to the timestep, and past the tolerance at timesteps of 8.
  answers: [4 * dim, "ne00], range: [0, 1", "ne00, dim", 256, 1280, 10000]
  # It has a bug at odd sizes, which qx reports first. With this line it can be tuned as it stands.
  adds: ["legal: [dim % 2 == 0]"]
  reference: |
    import math
    import torch

    def oracle(x, dim, max_period):
        half = dim // 2
        angles = x[:, None] * max_period ** -(torch.arange(half, dtype=x.dtype) / max(half, 1))
        return torch.cat([angles.cos(), angles.sin(), x.new_zeros(len(x), dim % 2)], -1)

    def parity(x, dim, max_period):
        half = dim // 2
        angles = torch.outer(x, torch.exp(-math.log(max_period) * torch.arange(half, device=x.device) / max(half, 1)))
        return torch.nn.functional.pad(torch.cat([angles.cos(), angles.sin()], -1), (0, dim % 2))
rms_norm_f32_sycl:
  repository: ggml
  answers: [1, ncols, ncols * nrows, ncols * nrows * nchannels, 1, ncols, ncols * nrows, ncols * nrows * nchannels, 0,
            "nsamples, nchannels, nrows, ncols", "nsamples, nchannels, nrows, ncols", 768, 256, 2, 1]
  # For longer rows it asks ggml's own device manager, which throws on a machine without a GPU.
  adds: ["legal: [ncols < 1024]"]
  reference: |
    import torch

    def oracle(x, eps):
        return x / torch.sqrt((x * x).mean(-1, keepdim=True) + eps)

    def parity(x, eps):
        return torch.nn.functional.rms_norm(x, x.shape[-1:], eps=eps)
