# The cascade's boxes are its strength, and a pass of it costs many of this student's steps.
losses: [fcd, fdd, cd, score, box]
weights: {fcd: 0.1, fdd: 2.0, cd: 0.3, score: 1.0, box: 1.0}
tau: 2
standardise: true
reuse: 16
