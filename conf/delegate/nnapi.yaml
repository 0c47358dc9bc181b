# Every combination is a candidate. The first value of each list is used where nothing is measured.
accelerator: [null, each] # null lets NNAPI choose, and each tries every accelerator that the phone lists; you can also give a name
allow_fp16: [false, true]
execution_preference: [fast_single_answer, sustained_speed] # or low_power
max_partitions: [3] # 0 means no limit
threads: [2] # for the nodes left on the CPU
