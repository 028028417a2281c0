"""A name in; weights, tokenizer and chat format out."""
