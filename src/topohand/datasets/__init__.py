"""The benchmarks as their downloads unpack, converted to our conventions at the edge."""
