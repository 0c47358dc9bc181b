# A shorter measurement, for pull requests. full.yaml describes the keys.
samples: 2
max_rounds: 12
max_cool_s: 30
sustained_s: 0
