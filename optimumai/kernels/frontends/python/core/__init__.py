"""The state of a translation, and the values, arithmetic, arrays and control flow that it writes as IR."""
