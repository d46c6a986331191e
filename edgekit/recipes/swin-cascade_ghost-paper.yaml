# Rendered scores say how sure the teacher is and not how good a box is, which suits a head with centre-ness.
losses: [fcd, fdd, cd, score, box]
weights: {fcd: 0.1, fdd: 0.5, cd: 0.05, score: 0.5, box: 1.0}
tau: 2
standardise: true
reuse: 4
