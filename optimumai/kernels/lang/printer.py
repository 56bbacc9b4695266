"""Programs that follow the manual of release 0.1 import `format_kernel` from here."""

from optimumai.kernels.ir.printer import format_kernel

__all__ = ["format_kernel"]
