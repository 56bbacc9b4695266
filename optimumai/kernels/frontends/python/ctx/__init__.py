"""The ctx dialect, whose kernels take a `ctx` first."""
