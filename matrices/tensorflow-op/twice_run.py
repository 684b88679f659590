"""Usage: twice_run.py OP.so. Load the op, and run it once. Healthy: exit 0."""

import sys

import tensorflow as tf

library = tf.load_op_library(sys.argv[1])
# In graph mode, TensorFlow 2 calls the shape function too.
with tf.Graph().as_default():
    doubled = library.twice(tf.constant([1.0, 2.0, 3.0]))
    with tf.compat.v1.Session() as session:
        result = session.run(doubled).tolist()
assert result == [2.0, 4.0, 6.0], result
print("ok")
