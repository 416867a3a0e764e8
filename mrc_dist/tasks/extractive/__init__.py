"""Extractive QA: the answer is a span of one context. Also Splinter's pre-training."""
