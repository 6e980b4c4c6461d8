"""One module for each benchmark's download. An `_ORDER` has, for each of our joints, theirs."""
