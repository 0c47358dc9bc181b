samples: 4          # how many samples the device runs, to compare its outputs with the host's
timeout_s: 120      # the time limit for one candidate to load and run once
min_rounds: 3       # a candidate is timed in at least this many rounds, unless it is a fallback that is far behind
max_rounds: 20      # candidates that are hard to tell apart get up to this many
round_s: null       # seconds of inference in a round; null is 0.5 on a phone, 0.02 on the host and 0.2 elsewhere
cool_within_c: 2    # before a candidate, wait until the device is within this many degrees of its resting temperature
max_cool_s: 180     # the longest wait for the device to cool
sustained_s: null   # how long each finalist runs without a pause; null is 300 on a phone and none on a computer
challengers: 3      # how many candidates get a sustained run, besides the best of each delegate
