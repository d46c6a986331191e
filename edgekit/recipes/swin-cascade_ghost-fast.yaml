# The teacher is slow, but a batch has only eight views: reusing it more often loses what distillation gains.
losses: [fcd, fdd, cd, score, box]
weights: {fcd: 0.1, fdd: 2.0, cd: 0.2, score: 1.0, box: 0.5}
tau: 2
standardise: true
reuse: 8
