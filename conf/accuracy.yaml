# What a variant must keep of the source model. null turns a check off. See docs/accuracy.md.
min_relative_score: 0.98 # share of the source's score on the labels, or by `metric`; it also limits a regression's error on them
min_agreement: 0.95 # share of a classifier's answers that stay the same, near-ties aside: overall and in each class
max_score_error: 0.1 # how far a classifier's probabilities may move on average, where the source is unsure
max_regression_error: 0.02 # of a regression with no labels, relative to the spread that no single input value predicts
min_cosine: 0.98 # of an embedding with the source's, on average
min_neighbour_recall: 0.85 # share of each sample's 5 nearest neighbours that an embedding keeps, near-ties aside
max_error: 0.2 # of each output, relative to its spread
max_channel_error: 0.5 # of each channel, relative to its own spread
max_fp32_error: 0.001 # of a float32 file, which may differ by rounding only
max_fp16_error: 0.05 # of a float16 file
max_delegate_error: 0.35 # of a delegate's outputs, against the same file on this machine's CPU
metric: null # your own, as file.py:function; it replaces all the limits above but min_relative_score, max_fp32_error and max_delegate_error
higher_is_better: true # for `metric`
