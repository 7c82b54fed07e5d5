"""A fuzzer of the compiled modules: `python -m tests.fuzz` runs it under AddressSanitizer."""
