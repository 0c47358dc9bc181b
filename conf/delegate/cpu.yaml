# Every combination is a candidate. The first value of each list is used where nothing is measured.
threads: [2, 1, 4]
