"""Loading and saving the models of transformers. `loading.py` and `saving.py` lead through the rest."""
