# Every combination is a candidate. The first value of each list is used where nothing is measured.
threads: [2, 1, 4]
allow_fp16: [false, true] # only the C API can switch fp16 on
