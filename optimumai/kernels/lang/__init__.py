"""The documented home of `printer.format_kernel`."""
