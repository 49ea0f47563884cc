"""The automatic search: the one axis along which the two samples differ."""
