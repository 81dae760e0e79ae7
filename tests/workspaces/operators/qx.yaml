schema: 1
targets: [cpu]
