"""Resolves params.yaml and conf/ into resolved.yaml, with digests of the data, weights and code that stages read."""

from recaffe.workflow import configure

if __name__ == "__main__":
    configure(__file__)
