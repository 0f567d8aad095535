"""The proof that the backward passes are right: cases, stock twins, and the comparison."""
