# Every combination is a candidate. The first value of each list is used where nothing is measured.
coreml_version: [3] # or 2
max_partitions: [0] # 0 means no limit
min_nodes_per_partition: [2]
threads: [2] # for the nodes left on the CPU
