"""`fit`: the examples, the one optimisation loop, and each family's recipe for using them."""
