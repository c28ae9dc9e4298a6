"""Evolution strategies, and `minimize` on top of them."""
