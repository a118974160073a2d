"""This package does the work of `adapt search`: it adapts a sentence encoder to a collection of documents."""

from hf_bert_repro.retrieval.adaptation.run import adapt_search as adapt_search
