formats:
  mxfp4: {status: planned, note: Blocks of 32.}
