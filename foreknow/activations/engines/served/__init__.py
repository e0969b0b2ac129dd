"""A local model whose answers are written by vLLM or llama.cpp. Only token numbers pass between the two."""
