# An example of your own litert-quantizer recipe: int8 throughout, but with int4 weights in the dense layers.
recipe: conf/variant/recipes/int4_dense.json
