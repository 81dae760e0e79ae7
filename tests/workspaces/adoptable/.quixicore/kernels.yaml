schema_version: 0.2
operations:
  rms_norm:
    family: norms
    path: kernels/norms
    dtypes: [fp32, bf16]
    variants:
      - name: native
        status: implemented
        path: kernels/norms/native
      # A vendor variant is planned.

  blend:
    family: elementwise
    path: kernels/norms
    dtypes: [fp32]
    note: >-
      Mixes two vectors.
    variants: [{name: vendor, status: planned, path: kernels/elementwise/vendor}]
  mx_gemv:
    family: quantization
    quant_format: mxfp4
