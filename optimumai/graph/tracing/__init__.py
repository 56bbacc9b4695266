"""From a function over arrays to a graph: the tensor that records, and the operators that it knows."""
