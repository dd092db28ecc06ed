"""One module for each node, with the state and the context that the nodes share."""
