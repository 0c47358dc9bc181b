# Every combination is a candidate. The first value of each list is used where nothing is measured.
compute_units: [all, cpu_and_ne, cpu_and_gpu, cpu_only] # every choice except cpu_only may compute in fp16
