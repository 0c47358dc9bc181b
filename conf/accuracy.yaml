# How closely a variant must match the source model. null turns a check off. See docs/accuracy.md.
min_relative_score: 0.98 # the share of the source's score to keep, on the labels (top-1, R² or mAP) or by `metric`; it also limits a regression's error on the labels
min_agreement: 0.95 # the share of a classifier's answers that must stay the same, overall and in each class; near-ties do not count
max_score_error: 0.1 # how far a classifier's probabilities may move on average, where the source is unsure
max_regression_error: 0.02 # the error of a regression without labels, relative to the part of its spread that no single input value predicts
min_cosine: 0.98 # the average cosine similarity between an embedding and the source's
min_neighbour_recall: 0.85 # the share of each sample's 5 nearest neighbours that an embedding must keep; near-ties do not count
min_map_against_source: 0.9 # a detector's COCO mAP, with the source's confident boxes taken as the annotations
max_word_error_increase: 0.01 # how far a speech model's word error rate on the transcripts may rise; 0.01 is one point
max_changed_words: 0.1 # the share of the source's words that a speech model may change, or the source's own word error rate if that is higher
max_error: 0.2 # the error of each output, relative to its spread
max_channel_error: 0.5 # the error of each channel, relative to its own spread
max_fp32_error: 0.001 # the error of a float32 file, which should differ only by rounding
max_fp16_error: 0.05 # the error of a float16 file
max_delegate_error: 0.35 # the error of a delegate's outputs, compared with the same file on this machine's CPU
metric: null # your own metric, as file.py:function; it replaces all the limits above except min_relative_score, max_fp32_error and max_delegate_error
higher_is_better: true # whether a higher value of `metric` is better
