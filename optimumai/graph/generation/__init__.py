"""From a graph to kernels: fusion decides what each one computes, and a template writes its source."""
