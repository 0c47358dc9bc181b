# These options apply to the chips in runtime.socs.
threads: [2] # for the nodes left on the CPU
