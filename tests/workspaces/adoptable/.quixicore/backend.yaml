backend: toy
repo: example/toy-kernels
contract: 0.1
