tolerances:
  fp32: {rtol: 2.0e-5, atol: 0}
  bf16: {rtol: 0.004, atol: 0}
  quantized: {rtol: 0.1, atol: 0}
policies:
  deterministic_required: [norms]
