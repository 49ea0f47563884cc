"""Learn the axis along which two samples differ."""
