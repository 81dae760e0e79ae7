benchmark_shapes:
  one_token: {description: Decoding., batch: [1], sequence: [1], hidden: [256]}
  prompt: {batch: [1, 2, 4], sequence: [32, 64], hidden: [512]}
