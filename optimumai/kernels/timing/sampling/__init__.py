"""A few blocks of a launch, simulated and recorded, to stand for all of them."""
