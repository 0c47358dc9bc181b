# Every combination is a candidate. The first value of each list is used where nothing is measured.
allow_fp16: [true, false]
wait_type: [passive] # or active, aggressive
threads: [2] # for the nodes left on the CPU
