"""What a researcher runs: the papers' experiments, comparisons with peers, and benchmarks.

Run each as `python -m simulate.NAME --help` from the repository's root. They print Markdown.
"""
