# Compile the op with $CXX. TensorFlow's flags come last, so that a newer -std among them wins.
set -e
flags=$(python -c 'import tensorflow as tf; print(*tf.sysconfig.get_compile_flags() + tf.sysconfig.get_link_flags())')
$CXX -std=c++11 -O2 -w -Wfatal-errors -shared -fPIC twice_op.cc -o op.so $flags
