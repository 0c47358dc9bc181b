# This is the same file as int8 if that passes the accuracy gate. Otherwise the layers that cause the failure stay in
# float, or, if dense layers do nearly all the work, the model gets dynamic-range quantization.
precision: int8
search: true
search_trials: 200   # the most models that the search may build and run
search_rows: 64      # the most calibration rows that each of those models is run on
