# Every combination is a candidate. The first value of each list is used where nothing is measured.
threads: [2, 1, 4]
# This option forces fp16 on any file, and the Java and Swift APIs lack it. The file fp16_arithmetic needs no option.
allow_fp16: [false, true]
