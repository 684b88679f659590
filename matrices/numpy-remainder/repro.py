"""The most negative int64 modulo -1 is 0. Healthy: exit 0."""

import numpy

lowest = numpy.full(1, numpy.iinfo("int64").min, dtype="int64")
minus_one = numpy.full(1, -1, dtype="int64")
rest = lowest % minus_one
assert rest.tolist() == [0], rest
print("ok")
