"""Times vLLM with gemmsmith and without, on one GPU in one run."""
