"""One module a measure; harness.py says what each must define."""
