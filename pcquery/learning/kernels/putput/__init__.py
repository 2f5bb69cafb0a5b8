"""The paper's method: a pruned circuit of the examples, as a CNF."""
