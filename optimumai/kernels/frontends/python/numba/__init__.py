"""The cuda dialect: Numba's kernel vocabulary and typing, over the same front end as the ctx dialect."""
