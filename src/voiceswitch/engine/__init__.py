"""Jobs in, results out. With the bundled judge, the only code that imports torch."""
